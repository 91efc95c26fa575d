//! DeviceTaintRules: taints that an operator puts on devices, besides those in their slices.

use joiner_model::{Taint, Text};

use super::slices::{DeviceInfo, taint};
use crate::store::Store;
use crate::wire::{DeviceClass, DeviceTaintRule, DeviceTaintSelector};
use crate::{Kind, ObjectKey};

pub(super) struct TaintRule<'a> {
    pub(super) taint: Taint,
    /// The CEL expressions that a device must pass: its class's, and its own.
    pub(super) expressions: Vec<Text>,
    selector: &'a DeviceTaintSelector,
}

impl<'a> TaintRule<'a> {
    /// Without those that select nothing.
    pub(super) fn all(store: &'a Store) -> Vec<Self> {
        let read = |(_, rule): (_, &'a DeviceTaintRule)| {
            let selector = rule.spec.device_selector.as_ref()?;
            let of_class = match &selector.device_class_name {
                Some(name) => {
                    &store.get::<DeviceClass>(&ObjectKey::global(Kind::DeviceClass, name))?.spec.selectors[..]
                }
                None => &[],
            };
            let expressions = of_class.iter().chain(&selector.selectors).map(|it| it.cel.expression.clone()).collect();
            Some(Self { taint: taint(&rule.spec.taint)?, expressions, selector })
        };
        Kind::DEVICE_TAINT_RULES.into_iter().flat_map(|kind| store.all(kind)).filter_map(read).collect()
    }

    pub(super) fn selects(&self, device: &DeviceInfo, passes: impl Fn(&Text) -> bool) -> bool {
        let DeviceTaintSelector { driver, pool, device: name, .. } = self.selector;
        driver.as_ref().is_none_or(|driver| *driver == device.properties.driver)
            && (pool.is_none() || *pool == device.pool)
            && (name.is_none() || *name == device.name)
            && self.expressions.iter().all(passes)
    }
}
