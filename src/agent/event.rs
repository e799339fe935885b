//! Lenient reading of the JSON lines that agents print, so that a newer version's output breaks nothing.

use jiff::Timestamp;
use serde_json::Value;

use crate::text;

/// The line's event. Every field of a line that is not JSON is absent.
pub fn parse(line: &str) -> Value {
    serde_json::from_str(line).unwrap_or_default()
}

/// A field that is absent, or of another type, reads as empty.
pub trait Field {
    fn text(&self) -> &str;
    fn items(&self) -> &[Value];
    fn keys(&self) -> Vec<String>;
    /// The sum of the named counts.
    fn total(&self, names: &[&str]) -> u64;
    /// Seconds since the epoch.
    fn time(&self) -> Option<Timestamp>;
}

impl Field for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn keys(&self) -> Vec<String> {
        self.as_object().into_iter().flat_map(|object| object.keys().cloned()).collect()
    }

    fn total(&self, names: &[&str]) -> u64 {
        names.iter().filter_map(|name| self[name].as_u64()).fold(0, u64::saturating_add)
    }

    fn time(&self) -> Option<Timestamp> {
        Timestamp::from_second(self.as_i64()?).ok()
    }
}

/// A line for a person: what `describe` makes of its event, or the line itself if it is not one.
pub fn readable(line: &str, describe: impl Fn(&Value) -> Option<String>) -> Option<String> {
    let event = parse(line);
    let shown = if event.is_object() { describe(&event)? } else { line.to_owned() };
    Some(text::printable(shown.trim_end())).filter(|shown| !shown.is_empty())
}

/// A tool call, by the argument that says most about it.
pub fn call(tool: &str, input: &Value) -> String {
    let telling =
        ["command", "file_path", "filePath", "pattern", "path", "url", "query", "skill", "description"];
    let argument = telling.iter().find_map(|name| input[name].as_str()).unwrap_or_default();
    format!("> {tool} {}", text::one_line(argument, 200))
}

/// The end of what a tool returned, indented under its call.
pub fn output(output: &str) -> String {
    text::tail(output.trim_end(), 600).lines().map(|line| format!("  {line}\n")).collect()
}
