/* What an API keeps for signing in. It is made by the first request that needs it. */
#pragma once

typedef struct Logins Logins;

/* Cancels the sign-ins that are under way, and frees it after the last. Accepts NULL. */
void logins_stop(Logins *logins);
