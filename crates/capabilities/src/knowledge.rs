//! The knowledge base: documents by source, found by their chunks.

use jiff::Timestamp;
use serde::Serialize;
use skillbox_model::text::is_control;
use skillbox_model::{Error, Limit, Limits, Result};

use crate::Vault;
use crate::corpus::{Corpus, Owner, chunks};

#[derive(Debug, Clone, Serialize)]
pub struct Found {
    pub content: String,
    pub source: String,
    pub score: f32,
    pub chunk_index: usize,
    pub shared: bool,
}

#[derive(Debug, Clone, Serialize)]
pub struct Source {
    pub source: String,
    pub chunks: usize,
    pub bytes: usize,
    pub ingested_at: Timestamp,
    pub shared: bool,
}

/// Stores a document in place of the owner's earlier one of that source, and returns its number of chunks.
pub fn ingest(
    corpus: &Corpus,
    vault: &Vault,
    owner: &Owner,
    source: &str,
    mut content: String,
    limits: &Limits,
) -> Result<usize> {
    if source.is_empty() || source.len() > 1024 || source.contains(is_control) {
        return Err(Error::invalid_input(
            "the source is not a name",
            "Give one line of up to 1,024 bytes, such as a path or a URL.",
        ));
    }
    if content.trim().is_empty() {
        return Err(Error::invalid_input("the document is empty", "Any earlier version has been kept."));
    }
    if content.len() > limits.size(Limit::DocumentSize) {
        return Err(limits.exceeded(Limit::DocumentSize, "the document is larger than"));
    }
    // Once it is in chunks, a secret may no longer be whole.
    vault.mask(&mut content);
    corpus.change(|edit| {
        if edit.size_without(owner, source)? + source.len() + content.len() > limits.size(Limit::StoredKnowledge) {
            return Err(limits.exceeded(Limit::StoredKnowledge, "the knowledge base would be larger than"));
        }
        edit.set(owner, source, Some((&content, serde_json::Value::Null)))
    })?;
    Ok(chunks(&content).len())
}

/// Says whether the owner had such a source.
pub fn remove(corpus: &Corpus, owner: &Owner, source: &str) -> Result<bool> {
    corpus.change(|edit| edit.set(owner, source, None))
}

pub fn search(corpus: &Corpus, reader: &Owner, query: &str, limit: u32) -> Result<Vec<Found>> {
    let hits = corpus.search(reader, query, limit)?.into_iter();
    Ok(hits
        .map(|hit| Found {
            shared: hit.document.is_shared(),
            source: hit.document.name,
            content: hit.content,
            score: hit.score,
            chunk_index: hit.chunk_index,
        })
        .collect())
}

pub fn sources(corpus: &Corpus, reader: &Owner) -> Result<Vec<Source>> {
    let documents = corpus.documents(reader)?.into_iter();
    Ok(documents
        .map(|one| Source {
            shared: one.is_shared(),
            bytes: one.bytes - one.name.len(),
            source: one.name,
            chunks: one.chunks,
            ingested_at: one.time,
        })
        .collect())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use skillbox_model::Code;
    use skillbox_store::Store;

    use super::*;

    fn open(home: &tempfile::TempDir) -> Corpus {
        Corpus::new(Arc::new(Store::open(home.path()).unwrap()), "knowledge", &home.path().join("index"))
    }

    fn agent(name: &str) -> Owner {
        Owner::Agent(name.parse().unwrap())
    }

    fn add(corpus: &Corpus, owner: &Owner, source: &str, content: &str) {
        ingest(corpus, &Vault::default(), owner, source, content.to_owned(), &Limits::default()).unwrap();
    }

    fn found(corpus: &Corpus, reader: &str, query: &str) -> Vec<String> {
        search(corpus, &agent(reader), query, 10).unwrap().into_iter().map(|hit| hit.source).collect()
    }

    #[test]
    fn an_agent_finds_its_own_and_the_shared_best_first() {
        let home = tempfile::tempdir().unwrap();
        let corpus = open(&home);
        add(&corpus, &agent("a"), "own", "Restarting the café's server");
        add(&corpus, &agent("ab"), "other", "restart the server");
        add(&corpus, &Owner::Shared, "shared", "the server room 東京タワーの近く");
        assert_eq!(found(&corpus, "a", "how do I restart a server?"), ["own", "shared"]);
        assert_eq!(found(&corpus, "a", "ca\u{301}fe"), ["own"]);
        assert_eq!(found(&corpus, "a", "CAFE"), ["own"]);
        assert_eq!(found(&corpus, "b", "東京"), ["shared"]);
        for query in ["owner:ab", "", "* ( \""] {
            assert_eq!(found(&corpus, "a", query), [""; 0], "{query}");
        }
    }

    #[test]
    fn a_replacement_or_removal_by_another_process_shows_in_the_next_search() {
        let home = tempfile::tempdir().unwrap();
        let (writer, reader) = (open(&home), open(&home));
        add(&writer, &agent("a"), "doc", "first draft");
        assert_eq!(found(&reader, "a", "first"), ["doc"]);
        add(&writer, &agent("a"), "doc", "second draft");
        assert_eq!((found(&reader, "a", "first").len(), found(&writer, "a", "draft").len()), (0, 1));
        assert_eq!(remove(&writer, &agent("a"), "doc"), Ok(true));
        assert!(found(&reader, "a", "draft").is_empty());
    }

    #[test]
    fn a_damaged_index_is_built_again() {
        let home = tempfile::tempdir().unwrap();
        add(&open(&home), &agent("a"), "doc", "words");
        open(&home).index_now().unwrap();
        for file in home.path().join("index/knowledge").read_dir().unwrap() {
            std::fs::write(file.unwrap().path(), "damaged").unwrap();
        }
        assert_eq!(found(&open(&home), "a", "words"), ["doc"]);
    }

    #[test]
    fn the_quota_is_per_agent_and_a_replacement_frees_its_room() {
        let home = tempfile::tempdir().unwrap();
        let (corpus, limits) = (open(&home), Limits::default().with(Limit::StoredKnowledge, 10));
        let add = |owner, source| {
            ingest(&corpus, &Vault::default(), &agent(owner), source, "123456789".to_owned(), &limits)
                .map_err(|error| error.code)
        };
        assert_eq!(
            [add("a", "x"), add("a", "x"), add("a", "y"), add("b", "y")],
            [Ok(1), Ok(1), Err(Code::QuotaExceeded), Ok(1)]
        );
    }
}
