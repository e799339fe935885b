//! Records that know whether they have changed since the journal last took them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Deref, Index, IndexMut};

/// Changed rows, whole. `None` removes one.
#[derive(Clone, Debug, PartialEq)]
pub struct Rows<K, V>(pub BTreeMap<K, Option<V>>);

impl<K, V> Default for Rows<K, V> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<K: Ord, V> Rows<K, V> {
    pub fn one(key: K, value: V) -> Self {
        Self::from_iter([(key, value)])
    }

    pub fn put(&mut self, key: K, value: V) {
        self.0.insert(key, Some(value));
    }
}

impl<K: Ord, V> FromIterator<(K, V)> for Rows<K, V> {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(rows: I) -> Self {
        Self(rows.into_iter().map(|(key, value)| (key, Some(value))).collect())
    }
}

/// A map. Any mutable access marks the row as changed, so no change can miss the journal.
#[derive(Debug)]
pub struct Table<K, V> {
    rows: BTreeMap<K, V>,
    changed: BTreeSet<K>,
}

impl<K: Ord + Clone, V: Clone> Table<K, V> {
    pub(super) fn load(rows: &mut Rows<K, V>) -> Self {
        let rows = std::mem::take(&mut rows.0).into_iter().filter_map(|(key, value)| Some((key, value?)));
        Self { rows: rows.collect(), changed: BTreeSet::new() }
    }

    pub(super) fn take_changes(&mut self) -> Rows<K, V> {
        let changed = std::mem::take(&mut self.changed).into_iter();
        Rows(changed.map(|key| (key.clone(), self.rows.get(&key).cloned())).collect())
    }

    pub(super) fn insert(&mut self, key: K, value: V) {
        self.changed.insert(key.clone());
        self.rows.insert(key, value);
    }

    pub(super) fn remove(&mut self, key: &K) -> Option<V> {
        let value = self.rows.remove(key)?;
        self.changed.insert(key.clone());
        Some(value)
    }

    pub(super) fn retain(&mut self, keeps: impl Fn(&K, &V) -> bool) {
        self.changed.extend(self.rows.extract_if(.., |key, value| !keeps(key, value)).map(|(key, _)| key));
    }

    /// The row, made if there is none.
    pub(super) fn entry(&mut self, key: K) -> &mut V
    where
        V: Default,
    {
        self.changed.insert(key.clone());
        self.rows.entry(key).or_default()
    }
}

impl<K: Ord + Copy + From<u32> + Into<u32>, V: Clone> Table<K, V> {
    /// Adds a row under the next number, from 1.
    pub(super) fn push(&mut self, value: V) -> K {
        let key = self.next_key();
        self.insert(key, value);
        key
    }

    pub(super) fn next_key(&self) -> K {
        self.rows.last_key_value().map_or(1, |(&key, _)| key.into() + 1).into()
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

/// A table of one row.
#[derive(Debug)]
pub struct Single<T>(Table<(), T>);

impl<T: Clone> Single<T> {
    pub(super) fn load(rows: &mut Rows<(), T>) -> Option<Self> {
        Some(Self(Table::load(rows))).filter(|single| !single.0.is_empty())
    }

    pub(super) fn take_changes(&mut self) -> Rows<(), T> {
        self.0.take_changes()
    }

    pub(super) fn edit(&mut self) -> &mut T {
        &mut self.0[()]
    }
}

impl<T> Deref for Single<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0[()]
    }
}
