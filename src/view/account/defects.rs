//! The defects that sessions saw, and that no verifier has seen mended.

use serde::Serialize;

use super::moment::{Few, LISTED, Moment};

#[derive(Serialize)]
pub struct OpenDefect {
    number: u32,
    severity: &'static str,
    by: String,
    text: String,
}

impl Moment<'_> {
    pub(super) fn defects(&self) -> Few<OpenDefect> {
        Few::of(self.state.open_defects(), LISTED, |(number, report)| OpenDefect {
            number,
            severity: report.severity(),
            by: self.state.tree.name(report.task).into(),
            text: report.text.clone(),
        })
    }
}
