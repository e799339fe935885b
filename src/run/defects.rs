//! The defects that sessions have seen and left, and which of them a verifier has since seen mended.

use std::ops::Deref;

use super::model::{Changes, DefectReport, TaskId};
use super::table::Table;
use crate::handoff::Defect;

#[derive(Debug)]
pub struct Defects(Table<u32, DefectReport>);

impl Deref for Defects {
    type Target = Table<u32, DefectReport>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl Defects {
    pub(super) fn load(changes: &mut Changes) -> Self {
        Self(Table::load(&mut changes.defects))
    }

    pub(super) fn save(&mut self, changes: &mut Changes) {
        changes.defects = self.0.take_changes();
    }

    /// Returns its number, if it is news. The same words again are news only if they make it serious, or undo a mend.
    pub(super) fn report(&mut self, task: TaskId, Defect { is_serious, text }: Defect) -> Option<u32> {
        let known = self.iter().find(|(_, it)| it.text == text).map(|(&number, it)| (number, it.clone()));
        let Some((number, old)) = known else {
            return Some(self.0.push(DefectReport { task, is_serious, text, mended_by: None }));
        };
        let new = DefectReport { is_serious: is_serious || old.is_serious, mended_by: None, ..old.clone() };
        (new != old).then(|| self.0.insert(number, new)).map(|()| number)
    }

    /// What the verifier has seen mended. Unless it `adds`, that replaces what it saw in an earlier commit.
    pub(super) fn mend(&mut self, numbers: &[u32], verifier: TaskId, adds: bool) {
        let is_concerned = |(number, it): &(&u32, &DefectReport)| {
            numbers.contains(number) || !adds && it.mended_by == Some(verifier)
        };
        for number in Vec::from_iter(self.iter().filter(is_concerned).map(|(&number, _)| number)) {
            self.0[number].mended_by = numbers.contains(&number).then_some(verifier);
        }
    }
}
