//! Ranked search over a list of named things, in memory.

use skillbox_model::{Error, Result};
use tantivy::collector::TopDocs;
use tantivy::query::{BooleanQuery, BoostQuery, DisjunctionMaxQuery, Query, TermQuery};
use tantivy::schema::{Field, IndexRecordOption, Schema, TextFieldIndexing, TextOptions};
use tantivy::tokenizer::TokenizerManager;
use tantivy::{Index, Searcher, TantivyDocument, Term};

use crate::corpus::index::{analyzer, query_words, searcher, spaced};

const NAME: Field = Field::from_field_id(0);
const TEXT: Field = Field::from_field_id(1);
const NAME_WEIGHT: f32 = 2.5;
/// For a word that only starts as the query's does, as `postgresql` for `postgres`.
const PREFIX_WEIGHT: f32 = 0.6;
const MIN_PREFIX: usize = 3;
const MAX_COMPLETIONS: usize = 32;
/// Descriptions seldom have these, so that BM25 would take them for telling words.
const FILLERS: &str = "a an and are can could do for from have how i in is it me my need not of on or our please should \
    that the this to want we what why with would you your";

pub struct Ranking(Searcher);

impl Ranking {
    /// Takes each thing's name and its other text. Blocks.
    pub fn new(things: impl IntoIterator<Item = (String, String)>) -> Result<Self> {
        let indexing =
            TextFieldIndexing::default().set_tokenizer("words").set_index_option(IndexRecordOption::WithFreqs);
        let (mut schema, options, tokenizers) =
            (Schema::builder(), TextOptions::default().set_indexing_options(indexing), TokenizerManager::new());
        schema.add_text_field("name", options.clone());
        schema.add_text_field("text", options);
        tokenizers.register("words", analyzer());
        let build = || {
            // In one segment, a document's id is its place in the list.
            let builder = Index::builder().schema(schema.build()).tokenizers(tokenizers);
            let mut writer =
                builder.single_segment_index_writer(tantivy::directory::RamDirectory::create(), 4 << 20)?;
            for (name, text) in things {
                let mut document = TantivyDocument::new();
                document.add_text(NAME, spaced(&spelled_out(&name)));
                document.add_text(TEXT, spaced(&spelled_out(&text)));
                writer.add_document(document)?;
            }
            searcher(&writer.finalize()?)
        };
        build().map(Self).map_err(Error::internal)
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
        let all = TopDocs::with_limit(usize::try_from(self.0.num_docs()).unwrap_or(0).max(1)).order_by_score();
        let found = self.0.search(&BooleanQuery::union(parts), &all).map_err(Error::internal)?;
        Ok(found.into_iter().map(|(_, address)| address.doc_id as usize).collect())
    }

    /// Scores the word itself, or else the best of those that start with it.
    fn matching(&self, field: Field, word: &str, weight: f32) -> tantivy::Result<Box<dyn Query>> {
        let query = |word: &[u8], weight| -> Box<dyn Query> {
            let term = Term::from_field_text(field, &String::from_utf8_lossy(word));
            Box::new(BoostQuery::new(Box::new(TermQuery::new(term, IndexRecordOption::WithFreqs)), weight))
        };
        let mut choices = vec![query(word.as_bytes(), weight)];
        for segment in self.0.segment_readers().iter().filter(|_| word.len() >= MIN_PREFIX) {
            let index = segment.inverted_index(field)?;
            let mut later = index.terms().range().gt(word).into_stream()?;
            while choices.len() <= MAX_COMPLETIONS && later.advance() && later.key().starts_with(word.as_bytes()) {
                choices.push(query(later.key(), weight * PREFIX_WEIGHT));
            }
        }
        Ok(Box::new(DisjunctionMaxQuery::new(choices)))
    }
}

/// Without their punctuation, these names of languages would be one letter.
fn spelled_out(text: &str) -> String {
    text.to_lowercase().replace("c#", "csharp ").replace("c++", "cpp ").replace("f#", "fsharp ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_rare_words_count_most_and_endings_do_not_matter() {
        let things = [
            ("notes", "keeps the notes, and rotates none"),
            ("rotate-logs", "for the server"),
            ("k8s", "the Kubernetes cluster"),
            ("my-tests", "in C#"),
        ];
        let ranking = Ranking::new(things.map(|(name, text)| (name.to_owned(), text.to_owned()))).unwrap();
        assert_eq!(ranking.search("Rotating"), Ok(vec![1, 0]));
        assert_eq!(ranking.search("the kube").unwrap()[0], 2);
        assert_eq!((ranking.search("my cluster"), ranking.search("my")), (Ok(vec![2]), Ok(vec![3])));
        assert_eq!((ranking.search("csharp"), ranking.search("C++")), (Ok(vec![3]), Ok(Vec::new())));
        assert_eq!(ranking.search("name:\"(absent"), Ok(Vec::new()));
        assert_eq!(Ranking::new([]).unwrap().search("a"), Ok(Vec::new()));
    }
}
