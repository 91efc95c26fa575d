//! Keeps a process that does not lead from changing anything in AWS, whichever task or retry sends the request.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use aws_sdk_ec2::config::interceptors::BeforeTransmitInterceptorContextMut;
use aws_sdk_ec2::config::{ConfigBag, Intercept, RuntimeComponents};
use aws_sdk_ec2::error::BoxError;
use aws_smithy_runtime_api::client::orchestrator::Metadata;
use aws_smithy_types::body::SdkBody;
use http_body::{Body, Frame, SizeHint};

const READS: [&str; 3] = ["Describe", "Get", "List"];

/// Checked before each attempt at a write, and again as its body is sent.
#[derive(Clone)]
pub(crate) struct WritePermit(Arc<dyn Fn() -> Result<(), &'static str> + Send + Sync>);

impl WritePermit {
    pub(crate) fn new(ask: impl Fn() -> Result<(), &'static str> + Send + Sync + 'static) -> Self {
        Self(Arc::new(ask))
    }

    fn asking_before(self, body: SdkBody) -> SdkBody {
        SdkBody::from_body_1_x(PermittedBody { permit: self, body })
    }
}

/// Connecting may take seconds. AWS does nothing with a request whose body never comes.
struct PermittedBody {
    permit: WritePermit,
    body: SdkBody,
}

impl Body for PermittedBody {
    type Data = <SdkBody as Body>::Data;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Self::Data>, BoxError>>> {
        if !self.is_end_stream() {
            self.permit.0()?;
        }
        Pin::new(&mut self.body).poll_frame(context)
    }

    /// Without this, the SDK mistakes the wait for a slow reply for a stalled upload, and gives up.
    fn is_end_stream(&self) -> bool {
        Body::is_end_stream(&self.body)
    }

    fn size_hint(&self) -> SizeHint {
        Body::size_hint(&self.body)
    }
}

impl Intercept for WritePermit {
    fn name(&self) -> &'static str {
        "WritePermit"
    }

    fn modify_before_transmit(
        &self,
        context: &mut BeforeTransmitInterceptorContextMut<'_>,
        _: &RuntimeComponents,
        config: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        if config.load::<Metadata>().is_some_and(|action| READS.iter().any(|verb| action.name().starts_with(verb))) {
            return Ok(());
        }
        self.0()?;
        let body = context.request_mut().take_body();
        *context.request_mut().body_mut() = self.clone().asking_before(body);
        Ok(())
    }
}

impl fmt::Debug for WritePermit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;
    use std::sync::atomic::{AtomicUsize, Ordering};

    use aws_sdk_ec2::config::{BehaviorVersion, Credentials, Region};
    use http_body_util::BodyExt;
    use hyper::body::Incoming;
    use hyper::server::conn::http1;
    use hyper::service::service_fn;
    use hyper::{Request, Response};
    use hyper_util::rt::TokioIo;
    use tokio::net::TcpListener;

    use super::*;

    /// The actions that arrive whole, of a write and then a read, when the permit is given only so many times.
    async fn arrivals(grants: usize) -> Vec<String> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (endpoint, seen) = (format!("http://{}", listener.local_addr().unwrap()), Arc::new(Mutex::new(Vec::new())));
        let log = seen.clone();
        let service = service_fn(move |request: Request<Incoming>| {
            let log = log.clone();
            async move {
                let body = request.into_body().collect().await?.to_bytes();
                log.lock().unwrap().extend(form_urlencoded::parse(&body).next().map(|(_, action)| action.into_owned()));
                Ok::<_, hyper::Error>(Response::new(String::new()))
            }
        });
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service.clone()));
            }
        });
        let asked = AtomicUsize::new(0);
        let ask = move || (asked.fetch_add(1, Ordering::Relaxed) < grants).then_some(()).ok_or("deposed");
        let config = aws_sdk_ec2::Config::builder()
            .behavior_version(BehaviorVersion::latest())
            .region(Region::new("us-east-1"))
            .credentials_provider(Credentials::new("dummy", "dummy", None, None, "test"))
            .endpoint_url(endpoint)
            .interceptor(WritePermit::new(ask));
        let ec2 = aws_sdk_ec2::Client::from_conf(config.build());
        _ = ec2.terminate_instances().instance_ids("i-1").send().await;
        _ = ec2.describe_instances().send().await;
        seen.lock().unwrap().clone()
    }

    #[tokio::test]
    async fn a_write_needs_the_permit_until_its_body_leaves_and_a_read_needs_none() {
        assert_eq!(arrivals(2).await, ["TerminateInstances", "DescribeInstances"]);
        assert_eq!(arrivals(1).await, ["DescribeInstances"]);
        assert_eq!(arrivals(0).await, ["DescribeInstances"]);
    }

    #[tokio::test]
    async fn a_permitted_body_keeps_its_length_and_ends_with_its_last_byte() {
        let mut body = WritePermit::new(|| Ok(())).asking_before(SdkBody::from("Action=CreateFleet"));
        assert_eq!((body.content_length(), Body::is_end_stream(&body)), (Some(18), false));
        assert_eq!(body.frame().await.unwrap().unwrap().into_data().unwrap(), "Action=CreateFleet");
        assert!(Body::is_end_stream(&body));
    }
}
