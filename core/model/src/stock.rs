//! What is left of one node's devices while allocations come and go.

use crate::{Device, DeviceRequest, Inventory};

#[derive(Clone, PartialEq)]
pub struct Stock {
    /// By device, the allocations that it has. Those of the snapshot count as one.
    users: Vec<u32>,
    pub counters: Vec<i64>,
}

/// A device that would do for a request.
pub struct Candidate<'a> {
    /// Its position in the inventory.
    pub at: usize,
    pub device: &'a Device,
    pub charges: Vec<(usize, i64)>,
    pub is_only_watched: bool,
}

impl<'a> Candidate<'a> {
    pub fn new(at: usize, device: &'a Device, request: &DeviceRequest) -> Option<Self> {
        Some(Self {
            at,
            device,
            charges: device.charges(request)?,
            is_only_watched: device.is_only_watched_by(request),
        })
    }
}

impl Stock {
    pub fn of(inventory: &Inventory) -> Self {
        let users = inventory.devices.iter().map(|device| device.taken.into()).collect();
        Self { users, counters: inventory.counters.clone() }
    }

    /// A partition draws on its counters once, however many share it.
    fn bill<'c>(&self, it: &'c Candidate) -> impl Iterator<Item = &'c (usize, i64)> + use<'c> {
        let once = if self.users[it.at] == 0 { &it.device.consumes[..] } else { &[] };
        it.charges.iter().chain(once)
    }

    pub fn has(&self, it: &Candidate) -> bool {
        (it.is_only_watched || it.device.shareable || self.users[it.at] == 0)
            && self.bill(it).all(|&(counter, amount)| amount <= self.counters[counter])
    }

    pub fn take(&mut self, it: &Candidate) {
        self.bill(it).for_each(|&(counter, amount)| self.counters[counter] -= amount);
        self.users[it.at] += u32::from(!it.is_only_watched);
    }

    pub fn give_back(&mut self, it: &Candidate) {
        self.users[it.at] -= u32::from(!it.is_only_watched);
        self.bill(it).for_each(|&(counter, amount)| self.counters[counter] += amount);
    }
}
