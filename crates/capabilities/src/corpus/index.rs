//! The tantivy index of one corpus. Whoever changes it holds the corpus's lock.

use std::collections::BTreeSet;
use std::path::Path;

use skillbox_model::{Error, Result};
use skillbox_system::disk;
use tantivy::collector::TopDocs;
use tantivy::directory::MmapDirectory;
use tantivy::query::{BooleanQuery, ConstScoreQuery, Occur, Query, TermQuery};
use tantivy::schema::{Field, IndexRecordOption, STORED, STRING, Schema, TextFieldIndexing, TextOptions, Value};
use tantivy::tokenizer::{
    AsciiFoldingFilter, Language, LowerCaser, RemoveLongFilter, SimpleTokenizer, Stemmer, TextAnalyzer,
};
use tantivy::{IndexWriter, ReloadPolicy, Searcher, TantivyDocument, TantivyError, Term, doc};

use super::{Document, Hit, Position, chunks};

const KEY: Field = Field::from_field_id(0);
const OWNER: Field = Field::from_field_id(1);
const WORDS: Field = Field::from_field_id(2);
const RECORD: Field = Field::from_field_id(3);
const MAX_QUERY_WORDS: usize = 64;
const WRITER_BYTES: usize = 64 << 20;

pub(super) struct Index {
    inner: tantivy::Index,
    searcher: Searcher,
    pub(super) position: Position,
}

impl Index {
    /// Opens the index as it is on disk. It starts empty if asked to, or if it is not of `log`.
    pub(super) fn open(dir: &Path, log: Position, afresh: bool) -> Result<Self> {
        if afresh && dir.exists() {
            fs_err::remove_dir_all(dir).map_err(Error::storage)?;
        }
        disk::create_private_dir(dir)?;
        let index = Self::load(dir).map_err(Error::storage)?;
        if afresh || index.position.change == 0 || log.has_reached(index.position) {
            Ok(index)
        } else {
            Self::open(dir, log, true)
        }
    }

    fn load(dir: &Path) -> tantivy::Result<Self> {
        let indexing =
            TextFieldIndexing::default().set_tokenizer("words").set_index_option(IndexRecordOption::WithFreqs);
        let mut schema = Schema::builder();
        schema.add_text_field("key", STRING);
        schema.add_text_field("owner", STRING);
        schema.add_text_field("words", TextOptions::default().set_indexing_options(indexing));
        schema.add_text_field("record", STORED);
        let inner = tantivy::Index::open_or_create(MmapDirectory::open(dir)?, schema.build())?;
        inner.tokenizers().register("words", analyzer());
        let position =
            inner.load_metas()?.payload.and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default();
        Ok(Self { searcher: searcher(&inner)?, inner, position })
    }

    /// Each change is a document's key, with what it is now, if anything.
    pub(super) fn apply(
        &mut self,
        changes: impl Iterator<Item = Result<(String, Option<(Document, String)>)>>,
        reached: Position,
    ) -> Result<()> {
        let mut writer: IndexWriter = self.inner.writer_with_num_threads(1, WRITER_BYTES).map_err(Error::storage)?;
        for change in changes {
            let (key, now) = change?;
            writer.delete_term(Term::from_field_text(KEY, &key));
            let Some((document, text)) = now else { continue };
            for (number, chunk) in chunks(&text).into_iter().enumerate() {
                let record = serde_json::to_string(&(&document, number, chunk)).map_err(Error::internal)?;
                let fields = doc!(KEY => &*key, OWNER => &*document.owner, WORDS => spaced(chunk), RECORD => record);
                writer.add_document(fields).map_err(Error::storage)?;
            }
        }
        let commit = || {
            let mut prepared = writer.prepare_commit()?;
            prepared.set_payload(&serde_json::to_string(&reached)?);
            prepared.commit()?;
            writer.wait_merging_threads()?;
            searcher(&self.inner)
        };
        (self.searcher, self.position) = (commit().map_err(Error::storage)?, reached);
        Ok(())
    }

    /// Ranks by BM25. The query is only ever words: it has no syntax to get wrong, or to name a field with.
    pub(super) fn search(&self, owners: &[&str], query: &str, limit: usize) -> tantivy::Result<Vec<Hit>> {
        let words = query_words(query);
        let any = |field, terms: &mut dyn Iterator<Item = &str>, record| -> Box<dyn Query> {
            let each = |text| Box::new(TermQuery::new(Term::from_field_text(field, text), record)) as Box<dyn Query>;
            Box::new(BooleanQuery::union(terms.map(each).collect()))
        };
        let query = BooleanQuery::new(vec![
            (Occur::Must, any(WORDS, &mut words.iter().map(String::as_str), IndexRecordOption::WithFreqs)),
            (
                Occur::Must,
                Box::new(ConstScoreQuery::new(any(OWNER, &mut owners.iter().copied(), IndexRecordOption::Basic), 0.0)),
            ),
        ]);
        let best = self.searcher.search(&query, &TopDocs::with_limit(limit).order_by_score())?;
        let hit = |(score, address)| {
            let stored: TantivyDocument = self.searcher.doc(address)?;
            let record = stored
                .get_first(RECORD)
                .and_then(|value| value.as_str())
                .ok_or(TantivyError::FieldNotFound("record".into()))?;
            let (document, chunk_index, content) = serde_json::from_str(record)?;
            Ok(Hit { document, chunk_index, content, score })
        };
        best.into_iter().map(hit).collect()
    }
}

pub(crate) fn query_words(query: &str) -> BTreeSet<String> {
    let mut words = BTreeSet::new();
    analyzer().token_stream(&spaced(query)).process(&mut |token| {
        if words.len() < MAX_QUERY_WORDS {
            words.insert(token.text.clone());
        }
    });
    words
}

pub(crate) fn searcher(index: &tantivy::Index) -> tantivy::Result<Searcher> {
    Ok(index.reader_builder().reload_policy(ReloadPolicy::Manual).try_into()?.searcher())
}

pub(crate) fn analyzer() -> TextAnalyzer {
    TextAnalyzer::builder(SimpleTokenizer::default())
        .filter(RemoveLongFilter::limit(130))
        .filter(LowerCaser)
        .filter(AsciiFoldingFilter)
        .filter(Stemmer::new(Language::English))
        .build()
}

/// Chinese, Japanese and Thai put no spaces between words, so each of their characters counts as one.
/// An accent that is a character of its own would split its word, and is dropped as the others are.
pub(crate) fn spaced(text: &str) -> String {
    let mut spaced = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\u{e00}'..='\u{e7f}' | '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' => spaced.extend([' ', c, ' ']),
            '\u{300}'..='\u{36f}' => {}
            _ => spaced.push(c),
        }
    }
    spaced
}
