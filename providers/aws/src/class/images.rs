//! A class's AMIs.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use aws_sdk_ec2::types::{self, Filter, ImageState};
use jiff::Timestamp;
use joiner_aws_model::ami;
use joiner_crds::EC2NodeClass;
use joiner_crds::ec2::{Ami, AmiTerm};
use moka::sync::Cache;

use super::LookupError;
use crate::api::selectors::filters;
use crate::api::{self, AwsError, Clients, filter};
use crate::context::Context;

/// So that a new release does not replace every cluster's nodes within the same minute.
const ALIAS_TTL: Duration = Duration::from_hours(24);
/// AWS deprecates an image that it has had to take back.
const DEPRECATED_ALIAS_TTL: Duration = Duration::from_mins(30);
const CUSTOM_TTL: Duration = Duration::from_mins(5);

/// The AMI ID in each SSM parameter, and when it was read.
pub(super) struct Parameters(Cache<String, (String, Instant)>);

impl Default for Parameters {
    fn default() -> Self {
        Self(Cache::builder().time_to_live(ALIAS_TTL).build())
    }
}

impl Parameters {
    /// `None` if it is missing or names no image. Any other failure is an error, or the image's nodes would drift.
    async fn image_id(&self, aws: &Clients, path: &str, life: Duration) -> Result<Option<String>, AwsError> {
        if let Some((id, _)) = self.0.get(path).filter(|(_, read)| read.elapsed() < life) {
            return Ok(Some(id));
        }
        let reply = api::call("GetParameter", aws.ssm.get_parameter().name(path).send()).await;
        let value = AwsError::unless("ParameterNotFound", reply)?.and_then(|reply| reply.parameter?.value);
        let id = value.filter(|value| value.starts_with("ami-"));
        Ok(id.inspect(|id| self.0.insert(path.into(), (id.clone(), Instant::now()))))
    }
}

pub(super) async fn resolve(
    context: &Context,
    ssm: &Parameters,
    class: &EC2NodeClass,
) -> Result<Vec<Ami>, LookupError> {
    let images = match class.spec.alias() {
        Some(_) => of_alias(context, ssm, class).await?,
        None => of_terms(context, ssm, &class.spec.ami_selector_terms).await?,
    };
    LookupError::if_empty(ami::choose(images), "AMINotFound", "no available AMI matches spec.amiSelectorTerms")
}

async fn of_alias(context: &Context, ssm: &Parameters, class: &EC2NodeClass) -> Result<Vec<ami::Image>, LookupError> {
    let parameters = ami::parameters(&class.spec, &context.cluster.version().await?)
        .map_err(|error| LookupError::invalid("UnsupportedAlias", error))?;
    let has_deprecated = class.status.iter().flat_map(|status| &status.amis).any(|image| image.deprecated);
    let life = if has_deprecated { DEPRECATED_ALIAS_TTL } else { ALIAS_TTL };
    let mut variants = BTreeMap::<_, Vec<_>>::new();
    for parameter in parameters {
        if let Some(id) = ssm.image_id(&context.aws, &parameter.path, life).await? {
            variants.entry(id).or_default().extend(parameter.variants);
        }
    }
    let images = by_id(&context.aws, variants.keys().cloned().collect()).await?;
    Ok(images.into_iter().filter_map(|it| Some(ami::Image { variants: variants.remove(&it.id)?, ..it })).collect())
}

async fn of_terms(context: &Context, ssm: &Parameters, terms: &[AmiTerm]) -> Result<Vec<ami::Image>, AwsError> {
    let (aws, mut ids, mut images) = (&context.aws, Vec::new(), Vec::new());
    for term in terms {
        match (&term.id, &term.ssm_parameter) {
            (Some(id), _) => ids.push(id.clone()),
            (None, Some(path)) => ids.extend(ssm.image_id(aws, path, CUSTOM_TTL).await?),
            (None, None) => {
                let filters = filters(("image-id", &None), &[("name", &term.name)], &term.tags);
                images.extend(describe(aws, filters, owners(term)).await?);
            }
        }
    }
    images.extend(by_id(aws, ids).await?);
    Ok(images)
}

/// Anyone can publish an image under any name, but tags are private to the account.
fn owners(term: &AmiTerm) -> Option<Vec<String>> {
    match term.owner.as_ref().filter(|owner| !owner.is_empty()) {
        Some(owner) => Some(vec![owner.clone()]),
        None => term.name.is_some().then(|| vec!["self".into(), "amazon".into()]),
    }
}

async fn by_id(aws: &Clients, ids: Vec<String>) -> Result<Vec<ami::Image>, AwsError> {
    describe(aws, (!ids.is_empty()).then(|| filter("image-id", ids)).into_iter().collect(), None).await
}

/// With no filter, it finds nothing rather than every public image.
async fn describe(
    aws: &Clients,
    filters: Vec<Filter>,
    owners: Option<Vec<String>>,
) -> Result<Vec<ami::Image>, AwsError> {
    if filters.is_empty() {
        return Ok(Vec::new());
    }
    let request = aws.ec2.describe_images().set_filters(Some(filters)).filters(filter("state", ["available"]));
    let request = request.set_owners(owners).include_deprecated(true).max_results(1000);
    let send = |token| request.clone().set_next_token(token).send();
    api::pages("DescribeImages", send, |page| {
        (page.images.map(|images| images.into_iter().filter_map(image).collect()), page.next_token)
    })
    .await
}

fn image(found: types::Image) -> Option<ami::Image> {
    let time = |text: Option<String>| text?.parse::<Timestamp>().ok();
    (found.state? == ImageState::Available).then_some(ami::Image {
        id: found.image_id?,
        name: found.name.unwrap_or_default(),
        architecture: found.architecture?.as_str().into(),
        created: time(found.creation_date).unwrap_or_default(),
        deprecated: time(found.deprecation_time).is_some_and(|at| at <= Timestamp::now()),
        variants: Vec::new(),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_name_never_matches_another_accounts_image_unless_the_owner_is_given() {
        let of = |term| owners(&serde_json::from_value(term).unwrap()).map(|owners| owners.join(" "));
        assert_eq!(of(json!({"name": "node-*", "owner": ""})).unwrap(), "self amazon");
        assert_eq!(of(json!({"name": "node-*", "owner": "123"})).unwrap(), "123");
        assert_eq!(of(json!({"tags": {"a": "b"}})), None);
    }
}
