/* The program that orch_add_launcher builds: see orch/util/sandbox.h. */
#include <orch/util/sandbox.h>

int main(int argc, char **argv)
{
    return orch_launcher_main(argc, argv);
}
