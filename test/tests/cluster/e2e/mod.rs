//! `joiner-kwok` on a real control plane, judged from outside.

mod cordons;
mod idle;
mod leadership;
mod secrets;
mod steering;
mod strain;
mod unknown_fields;
