/* A driver for Java programs, with the keys of Nomad's. It does not isolate them, so it is as trusting as raw_exec. */
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include <orch/process.h>

static const OrchField *const task_schema[] = {
    ORCH_FIELD("jar_path", ORCH_FIELD_STRING, .help = "The jar to run, from the task's folder."),
    ORCH_FIELD("class", ORCH_FIELD_STRING, .help = "The class to run, if there is no jar_path."),
    ORCH_FIELD("class_path", ORCH_FIELD_STRING, .help = "Where the JVM looks for classes."),
    ORCH_FIELD("jvm_options", ORCH_FIELD_STRINGS, .help = "Options for the JVM, such as -Xmx256m."),
    ORCH_FIELD("args", ORCH_FIELD_STRINGS, .help = "Arguments for the program."),
    ORCH_FIELD("work_dir", ORCH_FIELD_STRING, .help = "An absolute path to run in, instead of the task's folder."),
    NULL,
};

/* The real path of the `java` in JAVA_HOME, or else in /usr/bin. */
static bool find_java(OrchCall *call, char java[PATH_MAX])
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/bin/java", getenv("JAVA_HOME") ? getenv("JAVA_HOME") : "/usr");
    return (realpath(path, java) && access(java, X_OK) == 0) ||
           orch_fail_for_now(call, ORCH_UNAVAILABLE, "there is no %s; install a JRE, or set JAVA_HOME", path);
}

static bool probe(void *self, OrchCall *call, OrchFacts *facts)
{
    (void)self;
    char java[PATH_MAX], release[PATH_MAX + 16], line[512], version[64];
    if (!find_java(call, java))
        return false;
    snprintf(release, sizeof release, "%.*s/../release", (int)(strrchr(java, '/') - java), java);
    FILE *file = fopen(release, "re");
    while (file && fgets(line, sizeof line, file))
        if (sscanf(line, "JAVA_VERSION=\"%63[^\"]", version) == 1)
            facts->attribute(facts, "driver.java.version", version, ORCH_PROBED, release);
    if (file)
        fclose(file);
    return true;
}

static bool start(void *self, OrchCall *call, const OrchTask *task)
{
    const OrchHost *host = self;
    const OrchValue *options = orch_get(task->config, "jvm_options"), *args = orch_get(task->config, "args");
    const char *jar = orch_get_string(task->config, "jar_path"), *main_class = orch_get_string(task->config, "class");
    const char *class_path = orch_get_string(task->config, "class_path");
    if (!jar && !main_class)
        return orch_fail(call, ORCH_INVALID, "give jar_path or class");
    char java[PATH_MAX];
    if (!find_java(call, java))
        return false;

    const char **argv = calloc(orch_count(options) + orch_count(args) + 6, sizeof *argv), **next = argv;
    if (!argv)
        return orch_fail_for_now(call, ORCH_FAILED, "out of memory");
    *next++ = java;
    ORCH_EACH (option, options)
        *next++ = option->string;
    if (class_path) {
        *next++ = "-cp";
        *next++ = class_path;
    }
    if (jar)
        *next++ = "-jar";
    *next++ = jar ? jar : main_class;
    ORCH_EACH (arg, args)
        *next++ = arg->string;

    const OrchProcess process = {
        .size = sizeof process,
        .program = java,
        .argv = argv,
        .work_dir = orch_get_string(task->config, "work_dir"),
        .user = task->user,
        .network_namespace = task->network_namespace,
    };
    bool started = host->processes->start(host, call, task, &process);
    free(argv);
    return started;
}

static const void *find_interface(const char *id)
{
    static const OrchDriver driver = {
        .size = sizeof driver,
        .task_schema = task_schema,
        .joins_network_namespace = true,
        .supervised = true,
        .probe = probe,
        .start = start,
    };
    return strcmp(id, ORCH_DRIVER) == 0 ? &driver : NULL;
}

const OrchPlugin orch_plugin = {
    ORCH_PLUGIN_HEAD,
    .name = "java",
    .version = "1.0.0",
    .summary = "Runs a jar or a class on the node's JVM.",
    .interface = find_interface,
};
