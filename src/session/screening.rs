//! Keeping secrets, and words that a forge would obey, out of a worker's work and its history.

use std::collections::BTreeMap;

use anyhow::Result;

use super::secrets::{self, Secret, SecretPlace, Secrets};
use crate::git::{Commit, Oid, Repo, Rev};
use crate::job::{JobDir, JobSpec, SessionOutcome, SessionSpec};
use crate::{forge, text};

const MOST_REFUSALS: usize = 20;

/// Refuses work whose files add a secret. Any other work gets a history that is fit to land: no commit of it holds a
/// secret, and the session's own messages are masked and inert. Work that cannot be read is refused too.
pub fn screen(
    dir: &JobDir,
    spec: &JobSpec,
    session: &SessionSpec,
    secrets: &Secrets,
    outcome: &mut SessionOutcome,
) {
    let (Some(from), Some(work)) = (&session.from, &outcome.work) else { return };
    let screening = Screening { repo: Repo::open(&spec.git_dir), dir, spec, secrets, from };
    let screened = screening.repo.despite_gc(|| {
        let (screened, refusals) = screening.run(work, &session.work_ref)?;
        let moved = (screened != *work).then(|| (session.work_ref.clone(), vec![from.clone()]));
        Ok(((screened, refusals), Vec::from_iter(moved)))
    });
    match screened {
        Ok((work, refusals)) => {
            outcome.work = Some(work);
            outcome.refusals.extend(refusals);
        }
        Err(error) => {
            outcome.refusals.push(format!("Your work could not be searched for secrets: {error:#}."))
        }
    }
}

struct Screening<'a> {
    repo: Repo,
    dir: &'a JobDir,
    spec: &'a JobSpec,
    secrets: &'a Secrets,
    from: &'a Oid,
}

/// The secrets in each new file or directory that has any.
type Leaks<'a> = BTreeMap<Oid, Vec<&'a Secret>>;

impl<'a> Screening<'a> {
    fn run(&self, work: &Rev, work_ref: &str) -> Result<(Rev, Vec<String>)> {
        let leaks = self.leaks(&work.commit)?;
        let refusals = self.refusals(&leaks, &work.commit)?;
        let own = self
            .repo
            .commits(&work.commit, [self.from, &self.spec.commit].into_iter().chain(&self.spec.merge))?;
        // A secret that is gone from the files may be in a commit of an earlier session. A person's keep their words.
        let drops = refusals.is_empty() && !leaks.is_empty();
        let all = drops.then(|| self.repo.commits(&work.commit, [self.from])).transpose()?;
        let reword = |commit: &Commit| {
            if drops && !self.refusals(&leaks, &commit.rev.commit)?.is_empty() {
                return Ok(None);
            }
            let is_own = own.iter().any(|own| own.rev == commit.rev);
            let masked = self.secrets.mask(&commit.message);
            Ok(Some(if is_own { forge::inert(&masked) } else { masked }))
        };
        match self.repo.rewrite(all.as_ref().unwrap_or(&own), reword)? {
            Some(rewritten) if rewritten != *work => {
                self.repo.set_ref(work_ref, &rewritten.commit)?;
                Ok((rewritten, refusals))
            }
            _ => Ok((work.clone(), refusals)),
        }
    }

    fn leaks(&self, work: &Oid) -> Result<Leaks<'a>> {
        let (mut leaks, mut places) = (Leaks::new(), BTreeMap::new());
        if !self.secrets.is_empty() {
            self.repo.new_objects(work, self.from, |object, contents| {
                for (bytes, secret) in self.secrets.find(contents) {
                    places.entry(contents[bytes.clone()].to_vec()).or_insert_with(|| SecretPlace {
                        name: secret.name.clone(),
                        source: secret.source.clone(),
                        object: object.clone(),
                        bytes,
                    });
                    leaks.entry(object.clone()).or_default().push(secret);
                }
            })?;
        }
        if !places.is_empty() {
            secrets::remember(self.dir, &Vec::from_iter(places.into_values()))?;
        }
        Ok(leaks)
    }

    /// One sentence for each secret in each file of a commit, in its contents or its name.
    fn refusals(&self, leaks: &Leaks, commit: &Oid) -> Result<Vec<String>> {
        let mut refusals = Vec::new();
        let files = if leaks.is_empty() { Vec::new() } else { self.repo.written(self.from, commit)? };
        for file in files {
            let in_name = self.secrets.find(file.path.as_bytes()).map(|(_, secret)| secret);
            for Secret { name, source, .. } in
                leaks.get(&file.blob).into_iter().flatten().copied().chain(in_name)
            {
                let path = text::one_line(&self.secrets.mask(&file.path), 300);
                let refusal = format!(
                    "`{path}` holds a secret: {name}, from {source}. Take the value out, and read it when the code \
                     runs or write a placeholder."
                );
                if refusals.len() < MOST_REFUSALS && !refusals.contains(&refusal) {
                    refusals.push(refusal);
                }
            }
        }
        Ok(refusals)
    }
}
