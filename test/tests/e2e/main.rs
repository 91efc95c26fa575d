//! `joiner-kwok` on a real control plane, judged from outside.

mod capacity;
mod cordons;
mod idle;
mod leadership;
mod lifecycle;
mod pools;
mod secrets;
mod steering;
mod strain;
