//! The providers that the command knows. No other module names one.

use joiner_offline::OfflineProvider;
use kube::core::ApiResource;

/// The first is assumed when the input does not say which cloud it is for.
const PROVIDERS: &[&dyn OfflineProvider] = &[&joiner_aws_model::Aws, &joiner_kwok_model::Kwok];

/// A position in the list, so that providers can be compared and sorted.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Provider(usize);

impl Provider {
    pub(crate) fn all() -> impl Iterator<Item = Self> {
        (0..PROVIDERS.len()).map(Self)
    }

    pub(crate) fn with_class(test: impl Fn(ApiResource) -> bool) -> Option<Self> {
        Self::all().find(|provider| test(provider.class_resource()))
    }
}

impl std::ops::Deref for Provider {
    type Target = dyn OfflineProvider;

    fn deref(&self) -> &Self::Target {
        PROVIDERS[self.0]
    }
}
