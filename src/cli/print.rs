//! Results go to standard output and all else to standard error. Neither obeys the text, nor minds a closed pipe.

use std::io::Write;

use crate::text::printable;

pub fn result(text: impl AsRef<str>) {
    let _ = writeln!(std::io::stdout(), "{}", printable(text.as_ref()).trim_end());
}

pub fn aside(text: impl AsRef<str>) {
    let _ = writeln!(std::io::stderr(), "{}", printable(text.as_ref()).trim_end());
}

pub fn error(error: &anyhow::Error) {
    aside(format!("error: {error:#}"));
}
