//! Files that were written between the checkout and the session, as by a set-up. They are not the session's work.

use anyhow::Result;

use super::collect::Collector;
use super::files;
use super::record::{GIVEN, Given};
use super::slot::{SlotOptions, Worktree};
use super::submodule::pointers;
use crate::disk;

impl Worktree {
    /// Notes how the files differ from the prepared commit. A snapshot leaves out each one that the session has
    /// neither changed nor staged.
    pub fn note_given(&self, options: &SlotOptions) -> Result<()> {
        let access = self.record.access(&self.repo, &self.path)?;
        let (tenancy, listing) = (self.record.tenancy()?, self.record.listing()?);
        let mut pointers = pointers(&listing);
        pointers.retain(|path, _| self.real_dir(path).is_some());
        let names = Collector::new(self, &access, &tenancy, &listing, &pointers)?.differences()?;
        let names = names.into_iter().flat_map(String::from_utf8);
        let given: Given =
            names.filter_map(|name| Some((name.clone(), files::digest(&self.path.join(name))?))).collect();
        disk::replace_durably(&self.record.file(GIVEN), disk::json(&given)?)?;
        self.intact_submodules(&tenancy, options).try_for_each(|inner| inner.note_given(options))
    }

    pub fn given(&self) -> Result<Given> {
        let file = self.record.file(GIVEN);
        if file.exists() { disk::read_json(&file) } else { Ok(Given::new()) }
    }
}
