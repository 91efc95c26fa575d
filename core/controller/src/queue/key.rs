//! What can be queued.

use joiner_model::Text;

use crate::{disruption, shadow, termination};

/// Something that has a reconciler: an object by its name, or a job of which there is one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Key {
    Class(Text),
    Pool(Text),
    /// A claim that is planned and not yet created.
    NewClaim(Text),
    Claim(Text),
    Node(Text),
    Overlay(Text),
    Buffer(Text, Text),
    Request(joiner_state::Key),
    /// Takes a snapshot, for the status of pools, overlays and buffers.
    Survey,
    Provision,
    /// Ends holds and frees places.
    Review,
    Tolerations,
    /// Lets the pods of voluntary drains go, group by group.
    EvictionGroups,
    Garbage,
    Disruption(disruption::Key),
    Termination(termination::Key),
    Shadow(shadow::Key),
}

/// The `controller` label of a key's metrics and logs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Controller(&'static str);

macro_rules! controllers {
    ($($keys:pat => $name:literal,)*) => {
        impl Controller {
            pub(crate) const ALL: [Self; [$($name),*].len()] = [$(Self($name)),*];
        }

        impl Key {
            pub(crate) fn controller(&self) -> Controller {
                match self {
                    $($keys => Controller($name),)*
                }
            }
        }
    };
}

controllers! {
    Key::Class(_) => "nodeclass",
    Key::Pool(_) | Key::Survey => "nodepool",
    Key::NewClaim(_) | Key::Provision | Key::Shadow(shadow::Key::Admission | shadow::Key::Launches) => "provisioner",
    Key::Claim(_) => "nodeclaim.lifecycle",
    Key::Node(_) => "node",
    Key::Overlay(_) => "nodeoverlay",
    Key::Buffer(..) => "capacitybuffer",
    Key::Request(_) => "provisioningrequest",
    Key::Review | Key::Tolerations | Key::EvictionGroups => "steering",
    Key::Garbage => "nodeclaim.garbagecollection",
    Key::Disruption(_) | Key::Shadow(shadow::Key::Moves) => "disruption",
    Key::Termination(_) => "node.termination",
}

impl Controller {
    pub(crate) fn name(self) -> &'static str {
        self.0
    }
}
