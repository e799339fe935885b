//! A plan's text as JSON: syntax errors with their position, and keys that are given twice.

use std::collections::HashSet;
use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use super::fault::Fault;
use crate::text::one_line;

/// The document, and a fault for each repeated key. JSON readers keep only a key's last value, which
/// would lose a whole list of tasks without a word.
pub(super) fn parse(text: &str) -> Result<(Value, Vec<Fault>), Fault> {
    let text = text.trim_start_matches('\u{feff}');
    let syntax = |error| syntax_fault(text, &error);
    let value = serde_json::from_str(text).map_err(syntax)?;
    let mut faults = Vec::new();
    let repeats = Repeats { path: String::new(), faults: &mut faults };
    repeats.deserialize(&mut serde_json::Deserializer::from_str(text)).map_err(syntax)?;
    Ok((value, faults))
}

fn syntax_fault(text: &str, error: &serde_json::Error) -> Fault {
    // serde_json counts bytes, and editors count characters.
    let line = text.split('\n').nth(error.line().saturating_sub(1)).unwrap_or_default();
    let column = line.char_indices().take_while(|(at, _)| *at < error.column()).count().max(1);
    let described = error.to_string();
    let reason = described.rsplit_once(" at line ").map_or(described.as_str(), |(reason, _)| reason);
    Fault::new(
        format!("line {}, column {column}", error.line()),
        format!("this is not JSON ({reason}); write one JSON object, with no comments or code fence"),
    )
}

/// Walks the value at `path`, looking for repeated keys.
struct Repeats<'a> {
    path: String,
    faults: &'a mut Vec<Fault>,
}

impl<'de> DeserializeSeed<'de> for Repeats<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! skip_scalars {
    ($($method:ident($($scalar:ty)?)),*) => {
        $(fn $method<E>(self $(, _: $scalar)?) -> Result<(), E> { Ok(()) })*
    };
}

impl<'de> Visitor<'de> for Repeats<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    skip_scalars!(
        visit_unit(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        for index in 0_usize.. {
            let item = Repeats { path: format!("{}[{index}]", self.path), faults: self.faults };
            if items.next_element_seed(item)?.is_none() {
                break;
            }
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        let mut seen = HashSet::new();
        while let Some(key) = entries.next_key::<String>()? {
            let path = join(&self.path, &key);
            if !seen.insert(key) {
                let message = "this key appears twice in one object; give it once, with all of its content";
                self.faults.push(Fault::new(&path, message));
            }
            entries.next_value_seed(Repeats { path, faults: self.faults })?;
        }
        Ok(())
    }
}

/// The path of `key` in the object at `path`.
pub(super) fn join(path: &str, key: &str) -> String {
    let dot = if path.is_empty() { "" } else { "." };
    if key.len() <= 60 && key.bytes().all(|byte| byte.is_ascii_graphic()) {
        return [path, dot, key].concat();
    }
    format!("{path}{dot}{:?}", one_line(key, 60))
}
