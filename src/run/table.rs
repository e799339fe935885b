//! Records that know whether they have changed since the journal last took them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Deref, DerefMut, Index, IndexMut};

/// A changed row. `None` removes it.
pub type Rows<K, V> = Vec<(K, Option<V>)>;

/// A map. Any mutable access marks the row as changed, so no change can miss the journal.
#[derive(Debug)]
pub struct Table<K, V> {
    rows: BTreeMap<K, V>,
    changed: BTreeSet<K>,
}

impl<K: Ord + Clone, V: Clone> Table<K, V> {
    pub(super) fn insert(&mut self, key: K, value: V) {
        self.changed.insert(key.clone());
        self.rows.insert(key, value);
    }

    pub(super) fn remove(&mut self, key: &K) -> Option<V> {
        let value = self.rows.remove(key)?;
        self.changed.insert(key.clone());
        Some(value)
    }

    pub(super) fn take_changes(&mut self) -> Rows<K, V> {
        let changed = std::mem::take(&mut self.changed);
        changed.into_iter().map(|key| (key.clone(), self.rows.get(&key).cloned())).collect()
    }

    pub(super) fn replay(&mut self, rows: Rows<K, V>) {
        for (key, value) in rows {
            match value {
                Some(value) => self.rows.insert(key, value),
                None => self.rows.remove(&key),
            };
        }
    }
}

impl<V: Clone> Table<u32, V> {
    /// Adds a row under the next number, from 1.
    pub(super) fn push(&mut self, value: V) -> u32 {
        let key = self.next_key();
        self.insert(key, value);
        key
    }

    pub(super) fn next_key(&self) -> u32 {
        self.rows.last_key_value().map_or(1, |(key, _)| key + 1)
    }
}

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        Self { rows: BTreeMap::new(), changed: BTreeSet::new() }
    }
}

impl<K, V> Deref for Table<K, V> {
    type Target = BTreeMap<K, V>;

    fn deref(&self) -> &Self::Target {
        &self.rows
    }
}

impl<K: Ord, V> Index<K> for Table<K, V> {
    type Output = V;

    fn index(&self, key: K) -> &V {
        &self.rows[&key]
    }
}

impl<K: Ord + Clone, V> IndexMut<K> for Table<K, V> {
    fn index_mut(&mut self, key: K) -> &mut V {
        self.changed.insert(key.clone());
        self.rows.get_mut(&key).expect("ids come from the table, and such rows are never removed")
    }
}

/// A single record, with the same rule.
#[derive(Debug)]
pub struct Tracked<T> {
    value: T,
    changed: bool,
}

impl<T: Clone> Tracked<T> {
    pub(super) fn new(value: T) -> Self {
        Self { value, changed: true }
    }

    pub(super) fn take_change(&mut self) -> Option<T> {
        std::mem::take(&mut self.changed).then(|| self.value.clone())
    }

    pub(super) fn replay(&mut self, value: Option<T>) {
        if let Some(value) = value {
            self.value = value;
        }
        self.changed = false;
    }
}

impl<T> Deref for Tracked<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for Tracked<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.changed = true;
        &mut self.value
    }
}

/// Lets the journal leave out a field that holds its default.
pub fn blank<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
