//! An instance's network interfaces and metadata service.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::schema::rule;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct MetadataOptions {
    /// Whether the service answers at all.
    #[schemars(extend("enum" = ["enabled", "disabled"]))]
    pub http_endpoint: String,
    /// Whether it answers on IPv6 too.
    #[serde(rename = "httpProtocolIPv6")]
    #[schemars(extend("enum" = ["enabled", "disabled"]))]
    pub http_protocol_ipv6: String,
    /// The hops that a token may travel. With 1, pods off the host's network get none.
    #[schemars(range(min = 1, max = 64))]
    pub http_put_response_hop_limit: i64,
    /// Whether requests need a token, as in IMDSv2.
    #[schemars(extend("enum" = ["required", "optional"]))]
    pub http_tokens: String,
}

impl Default for MetadataOptions {
    fn default() -> Self {
        Self {
            http_endpoint: "enabled".to_owned(),
            http_protocol_ipv6: "disabled".to_owned(),
            http_put_response_hop_limit: 1,
            http_tokens: "required".to_owned(),
        }
    }
}

/// One network interface.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NetworkInterface {
    /// The card, from 0.
    #[schemars(range(min = 0))]
    pub network_card_index: i32,
    /// The position on that card, from 0.
    #[schemars(range(min = 0))]
    pub device_index: i32,
    /// An efa-only interface has no IP address, and so holds no pods.
    pub interface_type: InterfaceType,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum InterfaceType {
    Interface,
    EfaOnly,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    rule(
        "has(self.tcpEstablishedTimeout) || has(self.udpStreamTimeout) || has(self.udpTimeout)",
        "no timeout is set; set one, or remove connectionTracking",
    ),
]))]
pub struct ConnectionTracking {
    /// Seconds, for an established TCP connection.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 60, max = 432_000))]
    pub tcp_established_timeout: Option<i32>,
    /// Seconds, for a UDP flow of several exchanges.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 60, max = 180))]
    pub udp_stream_timeout: Option<i32>,
    /// Seconds, for any other UDP flow.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 30, max = 60))]
    pub udp_timeout: Option<i32>,
}

pub(super) fn interface_rules() -> [Value; 3] {
    let once_on_its_card =
        |test: &str| format!("self.exists_one(b, b.networkCardIndex == a.networkCardIndex && {test})");
    [
        rule(
            "self.size() == 0 || \
             self.exists(a, a.interfaceType == 'interface' && a.networkCardIndex == 0 && a.deviceIndex == 0)",
            "there is no primary interface; add one of type interface at networkCardIndex 0 and deviceIndex 0",
        ),
        rule(
            &format!("self.all(a, {})", once_on_its_card("b.deviceIndex == a.deviceIndex")),
            "two interfaces have the same networkCardIndex and deviceIndex; move one",
        ),
        rule(
            &format!(
                "self.all(a, a.interfaceType != 'efa-only' || {})",
                once_on_its_card("b.interfaceType == 'efa-only'")
            ),
            "a card has two efa-only interfaces; keep one on each",
        ),
    ]
}
