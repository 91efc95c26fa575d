//! v1beta1 to v1. Also removes the annotations that Karpenter 1.0's conversion webhook left on v1 objects.

mod class;
mod pool;

use crate::document::{Document, Sort, Version};
use crate::notes::Renames;
use crate::{kubelet, metadata};

const POOL_RENAMES: Renames = &[("spec.template.spec.expireAfter", "spec.disruption.expireAfter")];

/// A pool's kubelet settings are only set aside, for [`kubelet::move_to_classes`].
pub(crate) fn upgrade(document: &mut Document) {
    let has_leftovers = metadata::has_leftovers(&document.value);
    match document.sort {
        Sort::Pool(Version::V1beta1) => {
            let mut settings = None;
            document.rewrite(Sort::Pool(Version::V1), |spec| pool::convert(spec, &mut settings));
            document.kubelet = settings;
            if document.notes.renames.is_empty() {
                document.notes.renames = POOL_RENAMES;
            }
        }
        Sort::Class(Version::V1beta1) => {
            let version = document.annotation(metadata::ALIAS_VERSION).map(str::to_owned);
            document.rewrite(Sort::Class(Version::V1), |spec| class::convert(spec, version.as_deref()));
        }
        Sort::Pool(Version::V1) if has_leftovers => {
            document.kubelet = kubelet::from_annotation(document);
            document.rewrite(document.sort, |spec| spec.rest());
        }
        Sort::Class(Version::V1) if has_leftovers => {
            let terms = document.value["spec"]["amiSelectorTerms"].as_array();
            if terms.into_iter().flatten().any(|term| term["id"] == class::NO_IMAGE) {
                let message =
                    format!("{} stands for no image; add amiSelectorTerms that select yours", class::NO_IMAGE);
                document.notes.refuse("spec.amiSelectorTerms", message);
            }
            document.rewrite(document.sort, |spec| spec.rest());
        }
        _ => {}
    }
}
