//! Where each value of the older charts went.

use serde_json::Value;

use super::tree;
use crate::document::Version;
use crate::fields::scalar_text;
use crate::notes::Notes;

/// The type of a value. In a ConfigMap all of them are text.
#[derive(Clone, Copy)]
pub(super) enum Form {
    Text,
    Flag,
    Number,
    Duration,
    Level,
    List,
    Map,
}

enum Destination {
    Path(&'static str),
    /// Dropped. The first text is a value that is safe to drop; any other value gets the second as a warning.
    Gone(&'static str, &'static str),
}

struct Migration {
    /// The places where a chart has had it. The first that is set counts.
    from: &'static [&'static str],
    form: Form,
    beta: Destination,
    v1: Destination,
}

const fn kept(from: &'static [&'static str], form: Form) -> Migration {
    Migration { from, form, beta: Destination::Path(from[0]), v1: Destination::Path(from[0]) }
}

const fn until_v1(
    from: &'static [&'static str],
    form: Form,
    harmless: &'static str,
    warning: &'static str,
) -> Migration {
    Migration { from, form, beta: Destination::Path(from[0]), v1: Destination::Gone(harmless, warning) }
}

const NO_ASSUMED_ROLE: &str = "left out; give the role to the controller's ServiceAccount";
const POD_ENI: Destination = Destination::Gone("true", "left out; nodes that can have pod ENIs now always offer them");

const MIGRATIONS: &[Migration] = &[
    kept(&["settings.batchMaxDuration"], Form::Duration),
    kept(&["settings.batchIdleDuration"], Form::Duration),
    kept(&["settings.clusterName", "settings.aws.clusterName"], Form::Text),
    kept(&["settings.clusterEndpoint", "settings.aws.clusterEndpoint"], Form::Text),
    kept(&["settings.clusterCABundle", "settings.aws.clusterCABundle"], Form::Text),
    kept(&["settings.isolatedVPC", "settings.aws.isolatedVPC"], Form::Flag),
    kept(&["settings.vmMemoryOverheadPercent", "settings.aws.vmMemoryOverheadPercent"], Form::Number),
    kept(&["settings.reservedENIs", "settings.aws.reservedENIs"], Form::Text),
    kept(&["settings.interruptionQueue", "settings.aws.interruptionQueueName"], Form::Text),
    until_v1(&["settings.assumeRoleARN", "settings.aws.assumeRoleARN"], Form::Text, "", NO_ASSUMED_ROLE),
    until_v1(&["settings.assumeRoleDuration", "settings.aws.assumeRoleDuration"], Form::Text, "15m", NO_ASSUMED_ROLE),
    until_v1(
        &["settings.featureGates.drift", "settings.featureGates.driftEnabled"],
        Form::Flag,
        "true",
        "left out, since drift is always on; to keep drifted nodes, give each pool the budget \
         {nodes: \"0\", reasons: [Drifted]}",
    ),
    Migration { from: &["settings.aws.enablePodENI"], form: Form::Flag, beta: POD_ENI, v1: POD_ENI },
    Migration {
        from: &["logConfig.logLevel.controller", "controller.logLevel", "logConfig.logLevel.global", "logLevel"],
        form: Form::Level,
        beta: Destination::Path("logLevel"),
        v1: Destination::Path("logLevel"),
    },
    Migration {
        from: &["logConfig.outputPaths", "controller.outputPaths"],
        form: Form::List,
        beta: Destination::Path("logConfig.outputPaths"),
        v1: Destination::Path("logOutputPaths"),
    },
    Migration {
        from: &["logConfig.errorOutputPaths", "controller.errorOutputPaths"],
        form: Form::List,
        beta: Destination::Path("logConfig.errorOutputPaths"),
        v1: Destination::Path("logErrorOutputPaths"),
    },
    until_v1(
        &["logConfig.logEncoding", "controller.logEncoding", "logEncoding"],
        Form::Text,
        "json",
        "left out; logs are always JSON",
    ),
    until_v1(&["logConfig.logLevel.webhook", "webhook.logLevel"], Form::Text, "error", "left out; v1 has no webhooks"),
];

/// Whatever is left under these paths after the migrations has no counterpart in v1.
const REMNANTS: [(&str, &str); 3] = [
    ("settings.aws", "left out; v1 has no such settings"),
    ("logConfig", "left out; logLevel, logOutputPaths and logErrorOutputPaths are all that v1 has"),
    ("webhook", "left out; v1 has no webhooks"),
];

pub(super) fn old_paths() -> impl Iterator<Item = &'static str> {
    MIGRATIONS.iter().flat_map(|step| step.from).copied()
}

pub(super) fn upgrade(values: &mut Value, notes: &Notes, target: Version) {
    let before = values.clone();
    // The v1beta1 charts' logging stays as it is for them, and counts for nothing if it was turned off.
    let log_config = tree::remove(values, "logConfig.enabled");
    let is_off = log_config == Some(false.into());
    let set_aside = if target == Version::V1beta1 || is_off { tree::remove(values, "logConfig") } else { None };

    for step in MIGRATIONS {
        let found: Vec<_> = step.from.iter().filter_map(|path| Some((*path, tree::take(values, path)?))).collect();
        let Some((path, value)) = found.first() else { continue };
        let Some(value) = step.form.read(value, path, notes) else { continue };
        match if target == Version::V1 { &step.v1 } else { &step.beta } {
            Destination::Path(path) => tree::set(values, path, value),
            Destination::Gone(harmless, _) if scalar_text(&value).as_deref() == Some(harmless) => {}
            Destination::Gone(_, warning) => notes.warn(path, *warning),
        }
    }

    if target == Version::V1beta1 {
        let is_needed = values.get("logConfig").map(|_| true.into());
        set_aside.into_iter().for_each(|config| tree::set(values, "logConfig", config));
        log_config.or(is_needed).into_iter().for_each(|enabled| tree::set(values, "logConfig.enabled", enabled));
        return;
    }
    for (path, warning) in REMNANTS {
        if let Some(Value::Object(rest)) = tree::remove(values, path) {
            rest.keys().for_each(|key| notes.warn(&format!("{path}.{key}"), warning));
        }
    }
    if *values != before {
        notes.warn_once(
            "the v1 chart serves metrics on port 8080 and not 8000, reads DISABLE_LEADER_ELECTION in place of \
             LEADER_ELECT, and requires its replicas to be in different zones",
        );
        if !tree::get(values, "controller.image").is_null() {
            notes.warn("controller.image", "still names the image of the old release; change or remove it");
        }
    }
}

impl Form {
    pub(super) fn read(self, value: &Value, path: &str, notes: &Notes) -> Option<Value> {
        let Some(typed) = self.of(value) else {
            let form = match self {
                Self::Text => "text",
                Self::Flag => "true or false",
                Self::Number => "a number, such as 0.075",
                Self::Duration => "a duration, such as 10s",
                Self::Level => "debug, info or error",
                Self::List => "a list",
                Self::Map => "a map, which a ConfigMap holds as JSON",
            };
            notes.refuse(path, format!("cannot be read; write {form}"));
            return None;
        };
        if matches!(self, Self::Level) && typed != *value {
            notes.warn(path, format!("becomes {typed}, since the levels are now debug, info and error"));
        }
        Some(typed)
    }

    pub(super) fn of(self, value: &Value) -> Option<Value> {
        let text = scalar_text(value).unwrap_or_default();
        // A ConfigMap holds a list or a map as JSON text.
        let parsed = || if value.is_string() { serde_json::from_str(&text).ok() } else { Some(value.clone()) };
        match (self, text.trim().to_lowercase().as_str()) {
            (Self::Text, _) => scalar_text(value).map(Value::from),
            (Self::Flag, "true" | "t" | "1") => Some(true.into()),
            (Self::Flag, "false" | "f" | "0") => Some(false.into()),
            (Self::Number, number) => number.parse().ok().and_then(serde_json::Number::from_f64).map(Value::from),
            (Self::Duration, _) => joiner_crds::duration::parse(&text).is_ok().then(|| text.clone().into()),
            (Self::Level, level @ ("debug" | "info" | "error")) => Some(level.into()),
            (Self::Level, "warn" | "dpanic" | "panic" | "fatal") => Some("error".into()),
            (Self::List, _) => parsed().filter(Value::is_array),
            (Self::Map, _) => parsed().filter(Value::is_object),
            (Self::Flag | Self::Level, _) => None,
        }
    }
}
