//! Texts that can be searched. The store holds them; the index is derived, and catches up when used.

pub(crate) mod index;

use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use skillbox_model::{AgentName, Error, Result};
use skillbox_store::{Snapshot, Store, Table, Transaction};

use index::Index;

const MAX_QUERY_BYTES: usize = 2000;
const MAX_HITS: u32 = 100;
/// The owner's key of shared texts. No agent can have this name.
const SHARED: &str = "*";

/// Whose a text is.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Owner {
    Agent(AgentName),
    /// Every agent finds it.
    Shared,
}

impl Owner {
    fn key(&self) -> &str {
        match self {
            Self::Agent(agent) => agent.as_str(),
            Self::Shared => SHARED,
        }
    }

    /// Whose texts this owner may read.
    fn and_shared(&self) -> Vec<&str> {
        if *self == Self::Shared { vec![SHARED] } else { vec![self.key(), SHARED] }
    }
}

/// What is known of a text, apart from its words.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Document {
    pub(crate) owner: String,
    /// Unique for its owner.
    pub(crate) name: String,
    /// The collection's own facts about it.
    pub(crate) details: serde_json::Value,
    pub(crate) bytes: usize,
    pub(crate) chunks: usize,
    pub(crate) time: Timestamp,
    /// Its entry in the log of changes.
    change: u64,
}

impl Document {
    pub(crate) fn is_shared(&self) -> bool {
        self.owner == SHARED
    }
}

pub(crate) struct Hit {
    pub(crate) document: Document,
    pub(crate) chunk_index: usize,
    pub(crate) content: String,
    pub(crate) score: f32,
}

/// One collection of texts. All its methods block.
pub struct Corpus {
    store: Arc<Store>,
    name: &'static str,
    dir: PathBuf,
    index: Mutex<Option<Arc<Index>>>,
}

impl Corpus {
    pub fn new(store: Arc<Store>, name: &'static str, indexes: &std::path::Path) -> Self {
        Self { store, name, dir: indexes.join(name), index: Mutex::default() }
    }

    pub(crate) fn change<T>(&self, change: impl FnOnce(&mut Edit) -> Result<T>) -> Result<T> {
        self.store.state.write(|transaction| change(&mut Edit { corpus: self, transaction }))
    }

    /// The owner's documents and the shared ones.
    pub(crate) fn documents(&self, reader: &Owner) -> Result<Vec<Document>> {
        self.store.state.read(|snapshot| {
            let of = |owner| snapshot.values(Table::Documents, &self.key(owner, ""));
            Ok(reader.and_shared().into_iter().map(of).collect::<Result<Vec<_>>>()?.concat())
        })
    }

    pub(crate) fn text(&self, document: &Document) -> Result<String> {
        let key = self.key(&document.owner, &document.name);
        Ok(self.store.state.read(|snapshot| snapshot.get_text(Table::DocumentTexts, &key))?.unwrap_or_default())
    }

    /// The best chunks of what the owner may read, including all that any process has committed.
    pub(crate) fn search(&self, reader: &Owner, query: &str, limit: u32) -> Result<Vec<Hit>> {
        if query.len() > MAX_QUERY_BYTES || !(1..=MAX_HITS).contains(&limit) {
            let hint = format!("A query has at most {MAX_QUERY_BYTES} bytes, and `limit` is 1 to {MAX_HITS}.");
            return Err(Error::invalid_input("the query is too long, or `limit` is out of range", hint));
        }
        self.with_index(|index| index.search(&reader.and_shared(), query, limit as usize))
    }

    /// Brings the index up to date now, so that the next search need not.
    pub fn index_now(&self) -> Result<()> {
        self.with_index(|_| Ok(()))
    }

    /// An index that fails in any way is thrown away and built again, once.
    fn with_index<T>(&self, work: impl Fn(&Index) -> tantivy::Result<T>) -> Result<T> {
        let attempt = |afresh| work(&*self.current_index(afresh)?).map_err(Error::storage);
        attempt(false).or_else(|_| attempt(true))
    }

    fn current_index(&self, afresh: bool) -> Result<Arc<Index>> {
        let latest = self.store.state.read(|snapshot| self.position(snapshot))?;
        let mut slot = self.index.lock();
        if let Some(index) = slot.as_ref().filter(|index| !afresh && index.position.has_reached(latest)) {
            return Ok(index.clone());
        }
        let _sole = self.store.locks.wait_for(&format!("index/{}", self.name))?;
        let index = self.store.state.read(|snapshot| {
            let latest = self.position(snapshot)?;
            let mut index = Index::open(&self.dir, latest, afresh)?;
            if index.position != latest {
                let first = self.change_key(index.position.change + 1);
                let changed: Vec<String> =
                    snapshot.values_from(Table::DocumentChanges, &format!("{}/", self.name), &first)?;
                let read = |key: String| {
                    let now = snapshot.get(Table::Documents, &key)?.zip(snapshot.get_text(Table::DocumentTexts, &key)?);
                    Ok((key, now))
                };
                index.apply(changed.into_iter().map(read), latest)?;
            }
            Ok(Arc::new(index))
        })?;
        Ok(slot.insert(index).clone())
    }

    fn position(&self, snapshot: &Snapshot) -> Result<Position> {
        Ok(snapshot.get(Table::Meta, &self.position_key())?.unwrap_or_default())
    }

    fn key(&self, owner: &str, name: &str) -> String {
        format!("{}/{owner}/{name}", self.name)
    }

    fn position_key(&self) -> String {
        format!("{}/position", self.name)
    }

    fn size_key(&self, owner: &Owner) -> String {
        format!("{}/size/{}", self.name, owner.key())
    }

    fn change_key(&self, change: u64) -> String {
        format!("{}/{change:020}", self.name)
    }
}

/// How far a log of changes has got.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Position {
    /// When the log began, which tells it from that of a database that was deleted.
    began: Timestamp,
    change: u64,
}

impl Position {
    fn has_reached(self, other: Self) -> bool {
        self.began == other.began && self.change >= other.change
    }
}

/// Changes to a corpus within one transaction.
pub(crate) struct Edit<'a, 'b> {
    corpus: &'a Corpus,
    transaction: &'a mut Transaction<'b>,
}

impl Edit<'_, '_> {
    /// The bytes that an owner has stored, leaving out the document of this name.
    pub(crate) fn size_without(&self, owner: &Owner, name: &str) -> Result<usize> {
        let replaced = self.transaction.get::<Document>(Table::Documents, &self.corpus.key(owner.key(), name))?;
        Ok(self.size(owner)?.saturating_sub(replaced.map_or(0, |document| document.bytes)))
    }

    /// A name that sorts after all that this has given before.
    pub(crate) fn next_name(&self) -> Result<String> {
        Ok(format!("{:020}", self.corpus.position(self.transaction)?.change + 1))
    }

    /// Replaces a document, or deletes it if there is no text. Says whether there was one.
    pub(crate) fn set(&mut self, owner: &Owner, name: &str, new: Option<(&str, serde_json::Value)>) -> Result<bool> {
        let (corpus, key) = (self.corpus, self.corpus.key(owner.key(), name));
        let old: Option<Document> = self.transaction.get(Table::Documents, &key)?;
        if old.is_none() && new.is_none() {
            return Ok(false);
        }
        let mut position = corpus.position(self.transaction)?;
        if position.change == 0 {
            position.began = Timestamp::now();
        }
        position.change += 1;
        let bytes = new.as_ref().map_or(0, |(text, _)| text.len() + name.len());
        let size = self.size_without(owner, name)? + bytes;

        let transaction = &mut *self.transaction;
        if let Some(old) = &old {
            transaction.delete(Table::DocumentChanges, &corpus.change_key(old.change))?;
        }
        transaction.put(Table::DocumentChanges, &corpus.change_key(position.change), &key)?;
        transaction.put(Table::Meta, &corpus.position_key(), &position)?;
        transaction.put(Table::Meta, &corpus.size_key(owner), &size)?;
        transaction.set_text(Table::DocumentTexts, &key, new.as_ref().map(|(text, _)| *text))?;
        match new {
            Some((text, details)) => {
                let (owner, name, time) = (owner.key().to_owned(), name.to_owned(), Timestamp::now());
                let document =
                    Document { owner, name, details, bytes, chunks: chunks(text).len(), time, change: position.change };
                transaction.put(Table::Documents, &key, &document)?;
            }
            None => transaction.delete(Table::Documents, &key)?,
        }
        Ok(old.is_some())
    }

    fn size(&self, owner: &Owner) -> Result<usize> {
        Ok(self.transaction.get(Table::Meta, &self.corpus.size_key(owner))?.unwrap_or(0))
    }
}

/// Pieces of up to 1,500 characters that overlap by about 200, cut between words where there are any.
pub(crate) fn chunks(text: &str) -> Vec<&str> {
    let (mut pieces, mut rest) = (Vec::new(), text.trim());
    while let Some((limit, _)) = rest.char_indices().nth(1500) {
        let piece =
            &rest[..rest[..limit].rfind(char::is_whitespace).filter(|space| *space > limit * 3 / 4).unwrap_or(limit)];
        let overlap = piece.char_indices().nth_back(199).map_or(0, |(start, _)| start);
        pieces.push(piece);
        rest = rest[overlap + piece[overlap..].find(char::is_whitespace).unwrap_or(0)..].trim_start();
    }
    pieces.extend((!rest.is_empty()).then_some(rest));
    pieces
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chunks_overlap_and_keep_every_word_whole() {
        let words: Vec<String> = (0..2000).map(|number| format!("wörd{number}")).collect();
        let text = words.join(" ");
        let pieces = chunks(&text);
        assert!(pieces.iter().all(|piece| piece.chars().count() <= 1500));
        assert!(pieces.windows(2).all(|pair| pair[0].contains(&pair[1][..100])));
        let mut seen: Vec<&str> = pieces.iter().flat_map(|piece| piece.split(' ')).collect();
        seen.sort_unstable();
        seen.dedup();
        assert_eq!(seen.len(), words.len());
        assert_eq!((chunks(" ").len(), chunks(&"語".repeat(2000)).len()), (0, 2));
    }
}
