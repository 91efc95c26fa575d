//! A call that failed.

use aws_sdk_ec2::error::ErrorMetadata;
use joiner_cloud::CloudError;

/// The code of a call that got no reply from AWS, or none that could be read.
const NO_REPLY: &str = "NoReply";

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{action}: {code}: {message}")]
pub(crate) struct AwsError {
    pub(crate) action: &'static str,
    pub(crate) code: String,
    pub(crate) message: String,
}

impl AwsError {
    pub(crate) fn of(action: &'static str, code: &str, message: &str) -> Self {
        // The encoded part is a kilobyte that differs on each call, so every retry would rewrite a condition.
        let message = message.split(" Encoded authorization failure message").next().unwrap_or_default();
        Self { action, code: code.into(), message: message.into() }
    }

    /// Uses only the errors' `Display`, since their `Debug` holds whole replies.
    pub(super) fn new(action: &'static str, reply: &ErrorMetadata, error: &(dyn std::error::Error + 'static)) -> Self {
        if let Some(code) = reply.code() {
            return Self::of(action, code, reply.message().unwrap_or("no message"));
        }
        let causes = std::iter::successors(Some(error), |error| error.source());
        Self::of(action, NO_REPLY, &causes.map(ToString::to_string).collect::<Vec<_>>().join(": "))
    }

    pub(crate) fn is(&self, code: &str) -> bool {
        self.code == code
    }

    pub(crate) fn is_denied(&self) -> bool {
        matches!(&*self.code, "UnauthorizedOperation" | "AccessDenied" | "AccessDeniedException" | "AuthFailure")
    }

    pub(crate) fn is_throttled(&self) -> bool {
        matches!(&*self.code, "RequestLimitExceeded" | "Throttling" | "ThrottlingException" | "RequestThrottled")
    }

    /// Whether the request may have taken effect. Throttling counts: it may have answered the SDK's retry of a request
    /// whose reply was lost.
    pub(crate) fn is_inconclusive(&self) -> bool {
        let server_faults = ["InternalError", "InternalFailure", "ServerInternal", "ServiceUnavailable", "Unavailable"];
        self.is(NO_REPLY) || self.is_throttled() || server_faults.contains(&&*self.code)
    }

    /// For a condition or an event.
    pub(crate) fn reason(&self) -> &'static str {
        match &*self.code {
            _ if self.is_denied() => "Unauthorized",
            _ if self.is_throttled() => "RequestLimitExceeded",
            "InvalidAMIID.NotFound" | "InvalidAMIID.Unavailable" => "AMINotFound",
            "InvalidParameterValue" if self.message.to_lowercase().contains("instance profile") => {
                "InstanceProfileNameInvalid"
            }
            _ if matches!(self.action, "CreateFleet" | "CreateLaunchTemplate") => "LaunchFailed",
            _ => "AWSRequestFailed",
        }
    }

    /// Turns one error code into `None`.
    pub(crate) fn unless<T>(code: &str, outcome: Result<T, Self>) -> Result<Option<T>, Self> {
        match outcome {
            Err(error) if error.is(code) => Ok(None),
            other => other.map(Some),
        }
    }
}

impl From<AwsError> for CloudError {
    fn from(error: AwsError) -> Self {
        Self::new(error.reason(), error)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_cause_has_its_reason() {
        let cases = [
            ("CreateFleet", "UnauthorizedOperation", "", "Unauthorized"),
            ("CreateInstanceProfile", "AccessDenied", "", "Unauthorized"),
            ("CreateFleet", "RequestLimitExceeded", "", "RequestLimitExceeded"),
            ("CreateFleet", "InvalidAMIID.NotFound", "", "AMINotFound"),
            ("CreateFleet", "InvalidParameterValue", "Invalid IAM Instance Profile name", "InstanceProfileNameInvalid"),
            ("CreateFleet", "InvalidParameterValue", "Invalid size", "LaunchFailed"),
            ("DescribeSubnets", NO_REPLY, "", "AWSRequestFailed"),
        ];
        for (action, code, message, reason) in cases {
            assert_eq!(AwsError::of(action, code, message).reason(), reason, "{code}");
        }
    }

    #[test]
    fn a_denial_reads_the_same_each_time() {
        let error =
            AwsError::of("CreateFleet", "UnauthorizedOperation", "No. Encoded authorization failure message: x");
        assert_eq!(error.to_string(), "CreateFleet: UnauthorizedOperation: No.");
    }
}
