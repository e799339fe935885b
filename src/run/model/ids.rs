//! The numbers by which records name each other.

use std::fmt;

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident),*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize)]
        pub struct $name(pub u32);

        impl From<u32> for $name {
            fn from(number: u32) -> Self {
                Self(number)
            }
        }

        impl From<$name> for u32 {
            fn from(id: $name) -> u32 {
                id.0
            }
        }
    )*};
}

ids! {
    /// A task's id is higher than its planner's. A scope has the id of its planner's task.
    TaskId,
    JobId,
    QuestionId
}

/// The root planner's task, whose path is empty. It passes the same gates as any other.
pub const ROOT: TaskId = TaskId(0);

/// What stands for the root's empty path, in file names and on the command line.
pub const ROOT_NAME: &str = "_root";

impl fmt::Display for QuestionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Q-{}", self.0)
    }
}
