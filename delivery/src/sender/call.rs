//! The `Send` call, which sends each batch still compressed as it is in the spool. The generated
//! client would decode each batch, only to encode and compress it again.

use std::convert::Infallible;

use heapgauge_proto::framing::{BATCH_FIELD, Prefix};
use heapgauge_proto::v1::ingest_service_server::SERVICE_NAME;
use heapgauge_proto::v1::{SendRequest, SendResponse};
use http_body::Frame;
use http_body_util::StreamBody;
use prost::Message;
use prost::encoding::{WireType, encode_key, encode_varint};
use tokio::sync::mpsc;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;
use tonic::body::Body;
use tonic::codegen::Bytes;
use tonic::codegen::http::{HeaderValue, Request, header};
use tonic::transport::Channel;
use tonic::{Code, Status, Streaming};
use tonic_prost::ProstDecoder;
use tower::ServiceExt;

use crate::now_ns;
use crate::spool::CompressedBatch;

/// Builds one gRPC message without expanding the batch. A zstd decoder joins the contents of
/// consecutive frames, so the request's other fields go in a small frame before the batch's frame.
pub(super) fn message(ticket: u64, batch: &CompressedBatch) -> Vec<u8> {
    let mut fields = SendRequest { ticket, batch: None, sent_ns: now_ns() }.encode_to_vec();
    encode_key(BATCH_FIELD, WireType::LengthDelimited, &mut fields);
    encode_varint(batch.length as u64, &mut fields);
    let head = zstd::bulk::compress(&fields, 1).expect("writing to memory does not fail");
    let prefix = Prefix { is_compressed: true, length: (head.len() + batch.frame.len()) as u32 };
    [&prefix.to_bytes()[..], &head, &batch.frame].concat()
}

pub(super) async fn open(
    channel: Channel,
    prefix: &str,
    authorization: Option<HeaderValue>,
    messages: mpsc::Receiver<Vec<u8>>,
) -> Result<Streaming<SendResponse>, Status> {
    let frame = |message| Ok::<_, Infallible>(Frame::data(Bytes::from(message)));
    let mut request = Request::post(format!("{prefix}/{SERVICE_NAME}/Send"))
        .header(header::CONTENT_TYPE, "application/grpc")
        .header(header::TE, "trailers")
        .header("grpc-encoding", "zstd")
        .body(Body::new(StreamBody::new(ReceiverStream::new(messages).map(frame))))
        .expect("the path and headers are valid");
    request.headers_mut().extend(authorization.map(|value| (header::AUTHORIZATION, value)));

    let response = channel.oneshot(request).await;
    let (head, body) = response.map_err(|error| Status::from_error(error.into()))?.into_parts();
    match Status::from_header_map(&head.headers) {
        Some(refusal) if refusal.code() != Code::Ok => Err(refusal),
        _ => Ok(Streaming::new_response(ProstDecoder::default(), body, head.status, None, None)),
    }
}
