// Usage: unloading LIBRARY. Loads the library, joins a job and leaves it, unloads the library, and exits.
#include <tutti/tutti.h>

#include <dlfcn.h>
#include <stddef.h>

int main(int count, char** arguments) {
    void* const library = count == 2 ? dlopen(arguments[1], RTLD_NOW) : NULL;
    if (library == NULL) return 2;
    tutti_status (*join)(const tutti_config*, tutti_runtime**) = NULL;
    tutti_status (*leave)(tutti_runtime**) = NULL;
    *(void**)&join = dlsym(library, "tutti_join");
    *(void**)&leave = dlsym(library, "tutti_leave");
    tutti_runtime* runtime = NULL;
    if (join(NULL, &runtime) != TUTTI_OK || leave(&runtime) != TUTTI_OK) return 1;
    return dlclose(library);
}
