//! Why the controller cannot start, or cannot go on.

use std::io;

use crate::lease::Rival;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("cannot open the log file {path}: {source}")]
    LogFile { path: String, source: io::Error },
    #[error("cannot listen on port {port}: {source}; choose another with --{flag}")]
    Listen { flag: &'static str, port: u16, source: io::Error },
    #[error("found no cluster; set KUBECONFIG, or run in a pod: {0}")]
    NoCluster(Box<dyn std::error::Error + Send + Sync>),
    #[error("{0}")]
    Provider(Box<dyn std::error::Error + Send + Sync>),
    #[error("the operating system refused a thread or signal handler: {0}")]
    System(#[from] io::Error),
    #[error("lost the lease, and stops so that the new leader acts alone")]
    LeaseLost,
    #[error("{0}, so this replica stops, and waits after its restart. Run only one of the two")]
    Rival(Rival),
    #[error("the control loop is stuck, so this replica stops and lets another lead")]
    Stuck,
    #[error("could not remove Joiner's taints and cordons in time; run this again")]
    CleanUp,
    #[error("stopped on an internal error")]
    Crashed,
}
