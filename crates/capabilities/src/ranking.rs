//! Ranked search over a list of named things.

use std::collections::HashMap;
use std::path::Path;

use skillbox_model::{Error, Result};
use skillbox_system::disk;
use tantivy::collector::TopDocs;
use tantivy::directory::MmapDirectory;
use tantivy::query::{BooleanQuery, BoostQuery, DisjunctionMaxQuery, Query, TermQuery};
use tantivy::schema::{FAST, Field, INDEXED, IndexRecordOption, Schema, TextFieldIndexing, TextOptions};
use tantivy::{Index, IndexWriter, Searcher, TantivyError, Term, doc};

use crate::corpus::index::{analyzer, query_words, searcher, spaced};

const NAME: Field = Field::from_field_id(0);
const TEXT: Field = Field::from_field_id(1);
const KEY: Field = Field::from_field_id(2);
/// The least that tantivy takes.
const WRITER_BYTES: usize = 15_000_000;
const NAME_WEIGHT: f32 = 2.5;
/// For a word that only starts as the query's does, as `postgresql` for `postgres`.
const PREFIX_WEIGHT: f32 = 0.6;
const MIN_PREFIX: usize = 3;
const MAX_COMPLETIONS: usize = 32;
/// Descriptions seldom have these, so that BM25 would take them for telling words.
const FILLERS: &str = "a an and are can could do for from have how i in is it me my need not of on or our please should \
    that the this to want we what why with would you your";

pub struct Ranking {
    searcher: Searcher,
    /// Of each segment's documents, in the list.
    places: Vec<Vec<Option<usize>>>,
}

/// A thing's key, its name and its other text.
type Text = (u64, String, String);

impl Ranking {
    /// `keys` stand for the things' words. `texts` gives those of the things at some places, and is asked only for what
    /// the index in `dir` lacks. Whoever gives a `dir` holds a lock on it. Blocks.
    pub fn new(dir: Option<&Path>, keys: &[u64], texts: impl Fn(&[usize]) -> Result<Vec<Text>>) -> Result<Self> {
        let attempt = || {
            dir.map(disk::create_private_dir).transpose()?;
            let index = open(dir).map_err(Error::storage)?;
            let (ranking, stale) = Self::over(&index, keys).map_err(Error::storage)?;
            let mut is_indexed = vec![false; keys.len()];
            ranking.places.iter().flatten().flatten().for_each(|place| is_indexed[*place] = true);
            let missing: Vec<_> = (0..keys.len()).filter(|place| !is_indexed[*place]).collect();
            if missing.is_empty() && stale.is_empty() {
                return Ok(ranking);
            }
            update(&index, &stale, texts(&missing)?)
                .and_then(|()| Ok(Self::over(&index, keys)?.0))
                .map_err(Error::storage)
        };
        attempt().or_else(|error| match dir {
            Some(damaged) => fs_err::remove_dir_all(damaged).map_err(|_| error).and_then(|()| attempt()),
            None => Err(error),
        })
    }

    /// Also returns the keys in the index that are not among `keys`.
    fn over(index: &Index, keys: &[u64]) -> tantivy::Result<(Self, Vec<u64>)> {
        let (place_of, searcher) = (keys.iter().copied().zip(0..).collect::<HashMap<_, _>>(), searcher(index)?);
        let (mut places, mut stale) = (Vec::new(), Vec::new());
        for segment in searcher.segment_readers() {
            let (column, mut found) = (segment.fast_fields().u64("key")?, vec![None; segment.max_doc() as usize]);
            for (document, key) in
                segment.doc_ids_alive().filter_map(|document| Some((document, column.first(document)?)))
            {
                found[document as usize] = place_of.get(&key).copied();
                stale.extend(found[document as usize].is_none().then_some(key));
            }
            places.push(found);
        }
        Ok((Self { searcher, places }, stale))
    }

    /// The places of the things that have any word of the query, best first by BM25.
    pub fn search(&self, query: &str) -> Result<Vec<usize>> {
        let mut parts: Vec<Box<dyn Query>> = Vec::new();
        let words = query_words(&spelled_out(query));
        let telling = &words - &query_words(FILLERS);
        for word in if telling.is_empty() { words } else { telling } {
            parts.push(self.matching(NAME, &word, NAME_WEIGHT).map_err(Error::internal)?);
            parts.push(self.matching(TEXT, &word, 1.0).map_err(Error::internal)?);
        }
        let all = TopDocs::with_limit(usize::try_from(self.searcher.num_docs()).unwrap_or(0).max(1)).order_by_score();
        let found = self.searcher.search(&BooleanQuery::union(parts), &all).map_err(Error::internal)?.into_iter();
        let mut found: Vec<_> = found
            .filter_map(|(score, at)| Some((score, self.places[at.segment_ord as usize][at.doc_id as usize]?)))
            .collect();
        found.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
        Ok(found.into_iter().map(|(_, place)| place).collect())
    }

    /// Scores the word itself, or else the best of those that start with it.
    fn matching(&self, field: Field, word: &str, weight: f32) -> tantivy::Result<Box<dyn Query>> {
        let query = |word: &[u8], weight| -> Box<dyn Query> {
            let term = Term::from_field_text(field, &String::from_utf8_lossy(word));
            Box::new(BoostQuery::new(Box::new(TermQuery::new(term, IndexRecordOption::WithFreqs)), weight))
        };
        let mut longer = std::collections::BTreeSet::new();
        for segment in self.searcher.segment_readers().iter().filter(|_| word.len() >= MIN_PREFIX) {
            let index = segment.inverted_index(field)?;
            let mut later = index.terms().range().gt(word).into_stream()?;
            let most = longer.len() + MAX_COMPLETIONS;
            while longer.len() < most && later.advance() && later.key().starts_with(word.as_bytes()) {
                longer.insert(later.key().to_vec());
            }
        }
        let choices = longer
            .iter()
            .take(MAX_COMPLETIONS)
            .map(|longer| query(longer, weight * PREFIX_WEIGHT))
            .chain([query(word.as_bytes(), weight)]);
        Ok(Box::new(DisjunctionMaxQuery::new(choices.collect())))
    }
}

fn open(dir: Option<&Path>) -> tantivy::Result<Index> {
    let indexing = TextFieldIndexing::default().set_tokenizer("words").set_index_option(IndexRecordOption::WithFreqs);
    let (mut schema, options) = (Schema::builder(), TextOptions::default().set_indexing_options(indexing));
    schema.add_text_field("name", options.clone());
    schema.add_text_field("text", options);
    schema.add_u64_field("key", INDEXED | FAST);
    let index = match dir {
        Some(dir) => Index::open_or_create(MmapDirectory::open(dir)?, schema.build())?,
        None => Index::create_in_ram(schema.build()),
    };
    if !index.validate_checksum()?.is_empty() {
        return Err(TantivyError::InternalError("the index is damaged".to_owned()));
    }
    index.tokenizers().register("words", analyzer());
    Ok(index)
}

fn update(index: &Index, stale: &[u64], texts: Vec<Text>) -> tantivy::Result<()> {
    let mut writer: IndexWriter = index.writer_with_num_threads(1, WRITER_BYTES)?;
    for key in stale {
        writer.delete_term(Term::from_field_u64(KEY, *key));
    }
    for (key, name, text) in texts {
        writer
            .add_document(doc!(KEY => key, NAME => spaced(&spelled_out(&name)), TEXT => spaced(&spelled_out(&text))))?;
    }
    writer.commit()?;
    writer.wait_merging_threads()
}

/// Without their punctuation, these names of languages would be one letter.
fn spelled_out(text: &str) -> String {
    text.to_lowercase().replace("c#", "csharp ").replace("c++", "cpp ").replace("f#", "fsharp ")
}

#[cfg(test)]
mod tests {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

    use super::*;

    /// Also returns how many texts it asked for.
    fn ranked(dir: Option<&Path>, things: &[(&str, &str)]) -> (Ranking, usize) {
        let keys: Vec<_> =
            things.iter().map(|thing| BuildHasherDefault::<DefaultHasher>::new().hash_one(thing)).collect();
        let asked = std::cell::Cell::new(0);
        let texts = |places: &[usize]| {
            asked.set(asked.get() + places.len());
            Ok(places.iter().map(|at| (keys[*at], things[*at].0.to_owned(), things[*at].1.to_owned())).collect())
        };
        (Ranking::new(dir, &keys, texts).unwrap(), asked.get())
    }

    #[test]
    fn a_stored_index_takes_in_only_what_changed_and_is_rebuilt_if_damaged() {
        let home = tempfile::tempdir().unwrap();
        let dir = home.path().join("index");
        let finds = |things: &[_], query| {
            let (ranking, asked) = ranked(Some(&dir), things);
            (ranking.search(query).unwrap(), asked)
        };
        assert_eq!(finds(&[("a", "apples"), ("b", "pears")], "pears"), (vec![1], 2));
        assert_eq!(finds(&[("b", "pears"), ("a", "apples")], "pears"), (vec![0], 0));
        let edited = [("b", "plums"), ("a", "apples")];
        assert_eq!([finds(&edited, "pears"), finds(&edited, "plums")], [(vec![], 1), (vec![0], 0)]);
        for file in std::fs::read_dir(&dir).unwrap().map(|entry| entry.unwrap().path()) {
            if file.extension().is_some_and(|end| end == "idx") {
                let mut bytes = std::fs::read(&file).unwrap();
                bytes[1] ^= 0xff;
                std::fs::write(file, bytes).unwrap();
            }
        }
        assert_eq!(finds(&edited, "plums"), (vec![0], 2));
    }

    #[test]
    fn names_and_rare_words_count_most_and_endings_do_not_matter() {
        let things = [
            ("notes", "keeps the notes, and rotates none"),
            ("rotate-logs", "for the server"),
            ("k8s", "the Kubernetes cluster"),
            ("my-tests", "in C#"),
        ];
        let ranking = ranked(None, &things).0;
        assert_eq!(ranking.search("Rotating"), Ok(vec![1, 0]));
        assert_eq!(ranking.search("the kube").unwrap()[0], 2);
        assert_eq!((ranking.search("my cluster"), ranking.search("my")), (Ok(vec![2]), Ok(vec![3])));
        assert_eq!((ranking.search("csharp"), ranking.search("C++")), (Ok(vec![3]), Ok(Vec::new())));
        assert_eq!(ranking.search("name:\"(absent"), Ok(Vec::new()));
        assert_eq!(ranked(None, &[]).0.search("a"), Ok(Vec::new()));
    }
}
