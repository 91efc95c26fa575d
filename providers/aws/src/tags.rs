//! The tags that say what is ours. The IAM policy allows no write without them.

use std::collections::BTreeMap;

use aws_sdk_ec2::types::{Filter, ResourceType, Tag, TagSpecification};
use joiner_aws_model::keys::OWNER_TAG_PREFIX;
pub(crate) use joiner_aws_model::keys::{CLAIM_TAG as CLAIM, CLUSTER_TAG as CLUSTER, NODE_CLASS as CLASS};
use joiner_aws_model::refused_tag;
use joiner_crds::EC2NodeClass;
use joiner_model::keys;
use kube::ResourceExt;

use crate::api::filter;

pub(crate) const NAME: &str = "Name";
/// EC2 allows 50 tags, and a launch adds those of [`enforced`] and [`CLAIM`].
const MAX_OF_CLASS: usize = 45;
const LONGEST_KEY: usize = 128;
const LONGEST_VALUE: usize = 256;

pub(crate) type Tags = BTreeMap<String, String>;

pub(crate) fn owner_key(cluster: &str) -> String {
    format!("{OWNER_TAG_PREFIX}/{cluster}")
}

/// The class's tags, with the ownership tags and `more` laid over them.
pub(crate) fn enforced(cluster: &str, class: &EC2NodeClass, more: (&str, &str)) -> Tags {
    let mut tags = class.spec.tags.clone().unwrap_or_default();
    let ours = [(&*owner_key(cluster), "owned"), (CLUSTER, cluster), (CLASS, &class.name_any()), more];
    tags.extend(ours.map(|(key, value)| (key.into(), value.into())));
    tags
}

/// Why nothing can be launched with the class's tags, and the fix.
pub(crate) fn fault(class: &EC2NodeClass) -> Option<String> {
    let tags = class.spec.tags.as_ref()?;
    let of_aws = || tags.keys().map(String::as_str).find(|key| key.starts_with("aws:"));
    if let Some(key) = refused_tag(&class.spec).or_else(of_aws) {
        return Some(format!("the key {key:?} is reserved; remove it"));
    }
    if tags.len() > MAX_OF_CLASS {
        return Some(format!("there are {}, and an instance has room for {MAX_OF_CLASS}; remove some", tags.len()));
    }
    let (key, _) =
        tags.iter().find(|(key, it)| key.chars().count() > LONGEST_KEY || it.chars().count() > LONGEST_VALUE)?;
    Some(format!("{key:?} is too long; keep a key to {LONGEST_KEY} characters, and a value to {LONGEST_VALUE}"))
}

/// Narrows a listing. The answer is still checked with [`is_listed`].
pub(crate) fn filters(cluster: &str) -> Vec<Filter> {
    vec![filter(format!("tag:{CLUSTER}"), [cluster]), filter("tag-key", [keys::NODE_POOL]), filter("tag-key", [CLASS])]
}

/// Whether a resource that no NodeClaim names is ours to delete. EKS Auto Mode's instances lack only the class tag.
pub(crate) fn is_listed(tags: &Tags, cluster: &str) -> bool {
    has(tags, CLUSTER, cluster) && tags.contains_key(keys::NODE_POOL) && tags.contains_key(CLASS)
}

/// Whether an instance that a NodeClaim names is ours to change. Either cluster tag is enough, since one may have been
/// removed.
pub(crate) fn is_of_cluster(tags: &Tags, cluster: &str) -> bool {
    tags.contains_key(keys::NODE_POOL) && (has(tags, CLUSTER, cluster) || has(tags, &owner_key(cluster), "owned"))
}

pub(crate) fn has(tags: &Tags, key: &str, value: &str) -> bool {
    tags.get(key).is_some_and(|own| own == value)
}

pub(crate) fn read(tags: Option<Vec<Tag>>) -> Tags {
    tags.into_iter().flatten().filter_map(|tag| Some((tag.key?, tag.value.unwrap_or_default()))).collect()
}

pub(crate) fn written(tags: &Tags) -> Option<Vec<Tag>> {
    Some(tags.iter().map(|(key, value)| Tag::builder().key(key).value(value).build()).collect())
}

pub(crate) fn on(resource: ResourceType, tags: &Tags) -> TagSpecification {
    TagSpecification::builder().resource_type(resource).set_tags(written(tags)).build()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_class_may_have_the_tags_that_ec2_takes_beside_ours() {
        let with = |count: usize, key: &str, value: &str| {
            let mut class = EC2NodeClass::default();
            let others = (1..count).map(|n| (n.to_string(), String::new()));
            class.spec.tags = Some(others.chain([(key.into(), value.into())]).collect());
            class
        };
        let full = with(45, &"é".repeat(128), &"é".repeat(256));
        assert_eq!((fault(&full), enforced("prod", &full, (keys::NODE_POOL, "a")).len() + [CLAIM].len()), (None, 50));
        for (class, words) in [
            (with(46, "a", ""), "there are 46"),
            (with(1, &"a".repeat(129), ""), "too long"),
            (with(1, "a", &"a".repeat(257)), "too long"),
            (with(1, "aws:a", ""), "reserved"),
            (with(1, CLAIM, ""), "reserved"),
        ] {
            assert!(fault(&class).unwrap().contains(words), "{words}");
        }
    }

    #[test]
    fn what_we_tag_is_ours_and_each_missing_tag_makes_it_foreign() {
        let mut class = EC2NodeClass::default();
        class.spec.tags = Some([(CLUSTER.into(), "other".into()), ("team".into(), "a".into())].into());
        let tags = enforced("prod", &class, (keys::NODE_POOL, "default"));
        assert!(has(&tags, "team", "a") && is_listed(&tags, "prod") && is_of_cluster(&tags, "prod"));
        assert!(!is_listed(&tags, "other") && !is_of_cluster(&tags, "other"));
        for (key, is_still_of_cluster) in [(CLUSTER, true), (CLASS, true), (keys::NODE_POOL, false)] {
            let mut fewer = tags.clone();
            fewer.remove(key);
            assert_eq!((is_listed(&fewer, "prod"), is_of_cluster(&fewer, "prod")), (false, is_still_of_cluster));
        }
    }
}
