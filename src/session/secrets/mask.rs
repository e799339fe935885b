//! Finding known secrets in text, and putting their names in their place.

use std::cell::OnceCell;

use aho_corasick::{AhoCorasick, MatchKind};
use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::git::{Oid, Repo};

/// One value, on one line. It has no `Debug`, so that no message can show it.
pub struct Secret {
    pub name: String,
    /// Where it is from, for a person.
    pub source: String,
    value: String,
    /// Whether the base holds it already, which makes it an ordinary value. That is asked only once it turns up.
    is_in_base: OnceCell<bool>,
}

impl Secret {
    pub fn new(name: &str, source: &str, value: String) -> Self {
        // A mask must not end the JSON string that it stands in.
        let name = name.replace(|c: char| matches!(c, '"' | '\\') || c.is_control(), "");
        Self { name, source: source.to_owned(), value, is_in_base: OnceCell::new() }
    }
}

pub struct Secrets {
    secrets: Vec<Secret>,
    /// Each way in which a secret is written, with its index: as it is, and inside a JSON string.
    forms: Vec<(String, usize)>,
    searcher: Option<AhoCorasick>,
    repo: Repo,
    base: Oid,
}

impl Secrets {
    pub fn new(secrets: Vec<Secret>, repo: Repo, base: Oid) -> Self {
        let mut forms = Vec::new();
        for (index, Secret { value, .. }) in secrets.iter().enumerate() {
            let quoted = serde_json::Value::from(value.as_str()).to_string();
            forms.extend([(value.clone(), index), (quoted[1..quoted.len() - 1].to_owned(), index)]);
        }
        forms.sort();
        forms.dedup_by(|a, b| a.0 == b.0);
        let build = || {
            let mut builder = AhoCorasick::builder();
            builder.match_kind(MatchKind::LeftmostLongest).build(forms.iter().map(|(form, _)| form))
        };
        let searcher = (!forms.is_empty()).then(|| build().expect("the files that they come from are small"));
        Self { secrets, forms, searcher, repo, base }
    }

    pub fn is_empty(&self) -> bool {
        self.secrets.is_empty()
    }

    /// Each secret in `bytes`, in order, with its place.
    pub fn find<'a>(&'a self, bytes: &[u8]) -> impl Iterator<Item = (std::ops::Range<usize>, &'a Secret)> {
        let found = self.searcher.iter().flat_map(move |searcher| searcher.find_iter(bytes));
        let found =
            found.map(|found| (found.range(), &self.secrets[self.forms[found.pattern().as_usize()].1]));
        found.filter(|(_, secret)| {
            !secret
                .is_in_base
                .get_or_init(|| self.repo.holds_text(&self.base, &secret.value).unwrap_or(false))
        })
    }

    pub fn mask(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.mask_bytes(text.as_bytes())).into_owned()
    }

    /// A value with every string in it masked.
    pub fn mask_all<T: Serialize + DeserializeOwned>(&self, value: &T) -> Result<T> {
        Ok(serde_json::from_str(&self.mask(&serde_json::to_string(value)?))?)
    }

    fn mask_bytes(&self, bytes: &[u8]) -> Vec<u8> {
        let (mut masked, mut done) = (Vec::with_capacity(bytes.len()), 0);
        for (place, secret) in self.find(bytes) {
            masked.extend([&bytes[done..place.start], b"[secret: ", secret.name.as_bytes(), b"]"].concat());
            done = place.end;
        }
        masked.extend(&bytes[done..]);
        masked
    }

    /// How many of the first `bytes` can be masked without knowing what follows them.
    fn settled(&self, bytes: &[u8]) -> usize {
        let longest = self.forms.iter().map(|(form, _)| form.len()).max().unwrap_or(0);
        let begins_one =
            |&at: &usize| self.forms.iter().any(|(form, _)| form.as_bytes().starts_with(&bytes[at..]));
        let open = (bytes.len().saturating_sub(longest)..bytes.len()).find(begins_one).unwrap_or(bytes.len());
        // The end of one secret may look like the start of another.
        let across = self.find(bytes).find(|(place, _)| place.start < open && open < place.end);
        across.map_or(open, |(place, _)| place.start)
    }
}

/// A stream that is masked as it passes. Only what may be the start of a secret waits for the next chunk.
#[derive(Default)]
pub struct Masking {
    waiting: Vec<u8>,
}

impl Masking {
    pub fn feed(&mut self, secrets: &Secrets, chunk: &[u8]) -> Vec<u8> {
        self.waiting.extend(chunk);
        let rest = self.waiting.split_off(secrets.settled(&self.waiting));
        secrets.mask_bytes(&std::mem::replace(&mut self.waiting, rest))
    }

    pub fn finish(self, secrets: &Secrets) -> Vec<u8> {
        secrets.mask_bytes(&self.waiting)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_is_masked_alike_wherever_it_is_cut() {
        let secrets = [("A", "abc-123-abc"), ("B", "abc-123-abc-long"), ("C", "say \"é\" twice")];
        let secrets = secrets
            .map(|(name, value)| Secret { is_in_base: false.into(), ..Secret::new(name, "", value.into()) });
        let secrets = Secrets::new(secrets.into(), Repo::open("".as_ref()), Oid::new(""));
        let text = r#"abc-123-abc-123 abc-123-abc-long say "é" twice "say \"é\" twice" abc-1"#;
        let masked = r#"[secret: A]-123 [secret: B] [secret: C] "[secret: C]" abc-1"#;
        for size in 1..=text.len() {
            let mut stream = Masking::default();
            let passed: Vec<_> =
                text.as_bytes().chunks(size).flat_map(|chunk| stream.feed(&secrets, chunk)).collect();
            assert_eq!(
                String::from_utf8([passed, stream.finish(&secrets)].concat()).unwrap(),
                masked,
                "in chunks of {size}"
            );
        }
        assert_eq!(Masking::default().feed(&secrets, b"a whole line\n"), b"a whole line\n");
    }
}
