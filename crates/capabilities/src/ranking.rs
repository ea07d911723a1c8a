//! Ranked search over a list of named things, in memory.

use skillbox_model::{Error, Result};
use tantivy::collector::TopDocs;
use tantivy::query::{BooleanQuery, BoostQuery, FuzzyTermQuery, Query, TermQuery};
use tantivy::schema::{Field, IndexRecordOption, Schema, TextFieldIndexing, TextOptions};
use tantivy::tokenizer::TokenizerManager;
use tantivy::{Index, Searcher, TantivyDocument, Term};

use crate::corpus::index::{analyzer, query_words, searcher, spaced};

const NAME: Field = Field::from_field_id(0);
const TEXT: Field = Field::from_field_id(1);
const NAME_WEIGHT: f32 = 2.5;
/// A word that only starts as the query's does counts for little, but is found.
const PREFIX_WEIGHT: f32 = 0.3;
const MIN_PREFIX: usize = 3;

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
                document.add_text(NAME, spaced(&name));
                document.add_text(TEXT, spaced(&text));
                writer.add_document(document)?;
            }
            searcher(&writer.finalize()?)
        };
        build().map(Self).map_err(Error::internal)
    }

    /// The places of the things that have any word of the query, best first by BM25.
    pub fn search(&self, query: &str) -> Result<Vec<usize>> {
        let mut parts: Vec<Box<dyn Query>> = Vec::new();
        for word in query_words(query) {
            for (field, weight) in [(NAME, NAME_WEIGHT), (TEXT, 1.0)] {
                let term = Term::from_field_text(field, &word);
                if word.len() >= MIN_PREFIX {
                    let prefix = FuzzyTermQuery::new_prefix(term.clone(), 0, false);
                    parts.push(Box::new(BoostQuery::new(Box::new(prefix), weight * PREFIX_WEIGHT)));
                }
                parts.push(Box::new(BoostQuery::new(
                    Box::new(TermQuery::new(term, IndexRecordOption::WithFreqs)),
                    weight,
                )));
            }
        }
        let all = TopDocs::with_limit(usize::try_from(self.0.num_docs()).unwrap_or(0).max(1)).order_by_score();
        let found = self.0.search(&BooleanQuery::union(parts), &all).map_err(Error::internal)?;
        Ok(found.into_iter().map(|(_, address)| address.doc_id as usize).collect())
    }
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
        ];
        let ranking = Ranking::new(things.map(|(name, text)| (name.to_owned(), text.to_owned()))).unwrap();
        assert_eq!(ranking.search("Rotating"), Ok(vec![1, 0]));
        assert_eq!(ranking.search("the kube").unwrap()[0], 2);
        assert_eq!(ranking.search("name:\"(absent"), Ok(Vec::new()));
        assert_eq!(Ranking::new([]).unwrap().search("a"), Ok(Vec::new()));
    }
}
