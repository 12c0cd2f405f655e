//! Remembering results within a fixed amount of memory.

use crate::Result;
use rustc_hash::FxHashMap;
use std::cell::{Cell, RefCell};
use std::hash::Hash;
use std::rc::Rc;

/// Each value with its bytes.
type Generation<K, V> = RefCell<FxHashMap<K, (Rc<V>, usize)>>;

/// When the recent half is full, it becomes the older half, and what that held is forgotten.
pub struct Cache<K, V> {
    recent: Generation<K, V>,
    older: Generation<K, V>,
    recent_bytes: Cell<usize>,
    most_bytes: usize,
}

impl<K: Hash + Eq, V> Cache<K, V> {
    pub fn new(most_bytes: usize) -> Self {
        let (recent, older, recent_bytes) = Default::default();
        Cache { recent, older, recent_bytes, most_bytes }
    }

    /// `make` returns the value and its bytes.
    pub fn get(&self, key: K, make: impl FnOnce() -> Result<(V, usize)>) -> Result<Rc<V>> {
        if let Some(known) = self.recent.borrow().get(&key) {
            return Ok(known.0.clone());
        }
        let known = self.older.borrow_mut().remove(&key);
        let (value, bytes) = match known {
            Some(known) => known,
            None => make().map(|(value, bytes)| (Rc::new(value), bytes + 128))?,
        };
        if self.recent_bytes.get() + bytes > self.most_bytes / 2 {
            self.older.replace(self.recent.take());
            self.recent_bytes.set(0);
        }
        self.recent_bytes.update(|total| total + bytes);
        self.recent.borrow_mut().insert(key, (value.clone(), bytes));
        Ok(value)
    }
}
