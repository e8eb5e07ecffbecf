/* The one-time tokens that an agent has given out. */
#pragma once

typedef struct OneTimeTokens OneTimeTokens;

/* Accepts NULL. */
void one_time_tokens_free(OneTimeTokens *tokens);
