/* Keeps the command line's settings in two files beside the agent's, which reads neither. */
#include "cmd/orch/cli/machine_settings.h"

#include "base/data/text.h"
#include "base/os/file.h"

enum {
    MOST_BYTES = 1 << 16
};

static const struct {
    const char *name;
    bool is_secret;
} files[] = {{"cli.env", false}, {"cli-token.env", true}};

const char *machine_config_dir(void)
{
    return text_or(getenv("ORCH_CONFIG_DIR"), "/etc/orch.d");
}

void machine_settings_read(StringMap *settings)
{
    for (size_t at = 0; at < COUNT_OF(files); at++) {
        AUTO_FREE char *path = xasprintf("%s/%s", machine_config_dir(), files[at].name);
        AUTO_BUF Buf text = {0};
        AUTO_ERROR Error *unread = file_read(path, MOST_BYTES, &text);
        if (unread)
            return;
        AUTO_STRINGS Strings lines = strings_split(buf_text(&text), '\n');
        VEC_EACH (line, &lines) {
            const char *name = text_after(line, "ORCH_"), *equals = strchr(line, '=');
            AUTO_FREE char *key = name && equals ? xmemdup(name, (size_t)(equals - name)) : NULL;
            if (key)
                string_map_set(settings, key, equals + 1);
        }
    }
}

Error *machine_settings_write(const StringMap *settings)
{
    for (size_t at = 0; at < COUNT_OF(files); at++) {
        AUTO_FREE char *path = xasprintf("%s/%s", machine_config_dir(), files[at].name);
        AUTO_BUF Buf text = {0};
        VEC_EACH (setting, settings)
            if (text_equal(setting.key, "TOKEN") == files[at].is_secret)
                buf_printf(&text, "ORCH_%s=%s\n", setting.key, setting.value);
        if (text.size)
            TRY(file_replace(path, text.data, text.size, files[at].is_secret ? 0600 : 0644, WRITE_DURABLE));
    }
    return NULL;
}
