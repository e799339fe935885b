//! The definition of a skill or a subagent: Markdown below a header of YAML. A header can also hold hooks, permissions
//! and servers, so sessions get a copy with only the keys that are known to be harmless.

use serde_json::{Map, Value};

pub struct Definition {
    pub header: Map<String, Value>,
    pub body: String,
}

impl Definition {
    pub fn parse(text: &str, kept: &[&str]) -> Self {
        let text = text.replace("\r\n", "\n");
        let parts = text.strip_prefix("---").and_then(|rest| rest.split_once("\n---"));
        let (header, body) = parts.unwrap_or(("", &text));
        // The CLIs forgive a description with a colon in it, which YAML does not.
        let by_lines = |_| {
            let pairs = header.lines().filter_map(|line| line.split_once(": "));
            let value = |text: &str| text.parse::<bool>().map_or_else(|_| text.into(), Value::from);
            pairs.map(|(key, text)| (key.to_owned(), value(text.trim()))).collect()
        };
        let mut header: Map<String, Value> = serde_saphyr::from_str(header).unwrap_or_else(by_lines);
        header.retain(|key, _| kept.contains(&key.as_str()));
        Self { header, body: body.trim().to_owned() }
    }

    /// Each value is JSON on one line, with nothing in it that could end the header.
    pub fn render(&self) -> String {
        let line = |(key, value): (&String, &Value)| {
            format!(
                "{key}: {}\n",
                value.to_string().replace("---", "—").replace(['\u{2028}', '\u{2029}', '\u{85}'], " ")
            )
        };
        // With an empty header, a CLI could take one at the start of the body for it.
        format!("---\n# A copy\n{}---\n{}\n", String::from_iter(self.header.iter().map(line)), self.body)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_kept_keys_survive_however_the_header_is_written() {
        for header in [
            "description: >-\n  Use when:\n  asked\nallowed-tools: Write\nhooks:\n  Stop: []",
            "description: Use when: asked\r\nallowed-tools: Write",
            "{ \"allowed-tools\": Write, description: 'Use when: asked' }",
        ] {
            let copy = Definition::parse(&format!("---\n{header}\n---\nDo it.\n"), &["description"]).render();
            assert_eq!(copy, "---\n# A copy\ndescription: \"Use when: asked\"\n---\nDo it.\n", "{header}");
        }
    }
}
