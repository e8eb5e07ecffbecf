/* Stands in for NVIDIA's management library. Each line of the file CARDS is a card: its UUID, its minor number, its
 * memory in MiB, "ok", "lost" or "ecc", and its model. Without that file, the library does not start. */
#include <stdio.h>
#include <string.h>

typedef struct {
    char uuid[64], state[8], model[64];
    unsigned minor;
    unsigned long long mebibytes;
} Card;

static Card cards[8];
static unsigned card_count;

const char *nvmlErrorString(int code)
{
    return code == 15 ? "GPU is lost" : "Driver/library version mismatch";
}

int nvmlInit_v2(void)
{
    FILE *file = fopen(CARDS, "r");
    for (Card *card = cards; file && fscanf(file, "%63s %u %llu %7s %63[^\n]", card->uuid, &card->minor,
                                            &card->mebibytes, card->state, card->model) == 5;
         card++)
        card_count++;
    return file ? fclose(file) : 18;
}

int nvmlDeviceGetCount_v2(unsigned *count)
{
    *count = card_count;
    return 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, Card **card)
{
    *card = &cards[index];
    return strcmp(cards[index].state, "lost") == 0 ? 15 : 0;
}

int nvmlDeviceGetUUID(const Card *card, char *text, unsigned size)
{
    return snprintf(text, size, "%s", card->uuid) < 0;
}

int nvmlDeviceGetName(const Card *card, char *text, unsigned size)
{
    return snprintf(text, size, "%s", card->model) < 0;
}

int nvmlDeviceGetMinorNumber(const Card *card, unsigned *minor)
{
    *minor = card->minor;
    return 0;
}

int nvmlDeviceGetMemoryInfo(const Card *card, unsigned long long *memory)
{
    *memory = card->mebibytes << 20;
    return 0;
}

int nvmlDeviceGetTotalEccErrors(const Card *card, int type, int counter, unsigned long long *errors)
{
    *errors = type == 1 && counter == 0 && strcmp(card->state, "ecc") == 0 ? 3 : 0;
    return 0;
}
