//! The `joiner` command: manifests or a cluster -> [`Loaded`] -> planner -> a plan, [`Savings`] or an [`Explanation`].
//!
//! `load` reads the input, with each provider in `providers` giving its classes' catalogues. `savings` and `explain`
//! ask the planner what-if questions, and `simulate` runs the whole controller on the input. `output` prints the
//! answers, and `command` ties them together.
//!
//! What is public here serves the binary and Joiner's own tests. Scripts should use the JSON output.
#![doc(hidden)]

mod budgets;
mod change;
mod command;
mod explain;
mod gap;
pub mod kind;
mod load;
mod options;
mod output;
mod planning;
mod providers;
mod reservations;
mod savings;
mod simulate;
mod terminal;
mod words;

pub use command::run;
pub use explain::{Edit, Explanation, Fix, PoolVerdict, Removal, Target};
pub use load::{Failure, Loaded, Recording, load, load_text, record};
pub use options::Options;
pub use savings::{Blocker, Move, MovedNode, Savings};
pub use simulate::check_timeline;
