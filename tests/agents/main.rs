//! The real agent CLIs, under default settings, against a mock of their model APIs.
//!
//! `ORCHESTRATE_TEST_AGENTS` names the directory that holds the pinned `claude`, `codex`, `gemini` and
//! `opencode`. They get a cleared environment, a throw-away home and a dummy key.

/// Makes a test of a function for each of the named agents.
macro_rules! for_agents {
    ($test:ident: $($name:ident = $kind:ident),+) => {
        mod $test {
            $(
                #[test]
                #[ignore = "needs the agent CLIs"]
                fn $name() {
                    super::$test(orchestrate::agent::Kind::$kind);
                }
            )+
        }
    };
    ($test:ident) => {
        for_agents!($test: claude = Claude, codex = Codex, gemini = Gemini, opencode = Opencode);
    };
}

mod abilities;
mod confinement;
#[allow(dead_code, reason = "the keeper's own tests use the rest")]
#[path = "../keeper/rig.rs"]
mod rig;
mod runs;
mod services;
mod sessions;
mod skill;
mod stage;
