/* Each of the two messages has one field, so they are written and read by hand. */
#include "client/checks/grpc_health.h"

#include <arpa/inet.h>

#include "base/data/text.h"

enum {
    FRAME_BYTES = 5, /* whether it is compressed, and its size */
    SERVICE_TAG = 0x0a,
    STATUS_TAG = 0x08,
    SERVING = 1,
    NOT_SERVING = 2,
    MORE_DIGITS = 0x80,
};

static void add_question(Buf *frame, const char *service)
{
    AUTO_BUF Buf message = {0};
    size_t length = strlen(service);
    buf_add_char(&message, SERVICE_TAG);
    for (; length >= MORE_DIGITS; length /= MORE_DIGITS)
        buf_add_char(&message, (char)(length | MORE_DIGITS));
    buf_add_char(&message, (char)length);
    buf_add_text(&message, service);
    uint32_t size = htonl((uint32_t)message.size);
    buf_add_char(frame, 0);
    buf_add(frame, &size, sizeof size);
    buf_add(frame, message.data, message.size);
}

static Error *judge(const HttpResponse *response)
{
    const char *code = string_map_get(&response->headers, "grpc-status"), *body = buf_text(&response->body);
    if (!code)
        return error_new(ERROR_FAILED, "HTTP %d, and no gRPC status", response->status);
    if (!text_equal(code, "0"))
        return error_new(ERROR_FAILED, "gRPC status %s: %s", code,
                         text_or(string_map_get(&response->headers, "grpc-message"), "no message"));
    int status = response->body.size >= FRAME_BYTES + 2 && body[FRAME_BYTES] == STATUS_TAG ? body[FRAME_BYTES + 1] : 0;
    return status == SERVING ? NULL
                             : error_new(ERROR_FAILED, "it says %s", status == NOT_SERVING ? "NOT_SERVING" : "UNKNOWN");
}

Error *grpc_health_ask(HttpRequest place, const char *service)
{
    AUTO_BUF Buf question = {0};
    add_question(&question, service);
    AUTO_STRING_MAP StringMap headers = {0};
    string_map_set(&headers, "Content-Type", "application/grpc");
    string_map_set(&headers, "TE", "trailers");
    place.method = "POST";
    place.http2 = true;
    place.headers = headers;
    place.body = question.data;
    place.body_size = question.size;
    AUTO_RESPONSE HttpResponse response = {0};
    TRY(http_send_once(&place, &response));
    return judge(&response);
}
