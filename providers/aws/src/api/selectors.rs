//! A class's selector terms, as EC2's filters.

use aws_sdk_ec2::types::Filter;
use joiner_crds::ec2::Tags;

use super::filter;

/// The filters of one term, which must all match. An ID overrides the rest. It is asked for by filter too, since a
/// missing resource is then no error.
pub(crate) fn filters(
    id: (&str, &Option<String>),
    fields: &[(&str, &Option<String>)],
    tags: &Option<Tags>,
) -> Vec<Filter> {
    let field =
        |(name, value): &(&str, &Option<String>)| Some(filter(*name, [value.as_deref().filter(|it| !it.is_empty())?]));
    if let Some(id) = field(&id) {
        return vec![id];
    }
    let tag = |(key, value): (&String, &String)| match value.as_str() {
        "*" => filter("tag-key", [key]),
        _ => filter(format!("tag:{key}"), [value]),
    };
    fields.iter().filter_map(field).chain(tags.iter().flatten().map(tag)).collect()
}

/// One request's filters for each term. A term with none would select the whole account, so it selects nothing.
pub(crate) fn queries<T>(terms: &[T], filters: impl Fn(&T) -> Vec<Filter>) -> Vec<Vec<Filter>> {
    terms.iter().map(filters).filter(|filters| !filters.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_stands_alone_and_a_star_asks_only_for_the_key() {
        let tags = Some([("a".into(), "*".into()), ("b".into(), "x,y*".into())].into());
        let (id, name) = (Some("sg-1".into()), Some("web".into()));
        assert_eq!(filters(("group-id", &id), &[("group-name", &name)], &tags), [filter("group-id", ["sg-1"])]);
        assert_eq!(
            filters(("group-id", &None), &[("group-name", &name)], &tags),
            [filter("group-name", ["web"]), filter("tag-key", ["a"]), filter("tag:b", ["x,y*"])]
        );
        assert!(queries(&[Some(String::new())], |id| filters(("group-id", id), &[], &None)).is_empty());
    }
}
