/* What objects.c needs of object_file.c. The rest of that file's functions are in objects.h. */
#ifndef PROCESS_OBJECT_FILE_H
#define PROCESS_OBJECT_FILE_H

#include "process/objects.h"

/* Closes the file and frees its symbolizer. Its headers and rules stay. */
void object_close(struct objects *objects, struct object *object);

/*
 * The kernel takes a container's mounts apart when its last process ends, and with them the way
 * to its debug files. This keeps them for as long as the object's file is open.
 */
void object_hold_namespace(struct object *object);

/* Copies the open file into memory, if objects->backup_bytes allows. */
void object_back_up(struct objects *objects, struct object *object);

/* Installers link, rename and chmod a file just after they have made it. */
#define READ_TRIES 3

/* Opens a usable object. What is read counts only if file_is_as_opened holds afterwards. */
bool object_begin_reading(struct objects *objects, struct object *object);

/* For object_name, while the file is open: view_find_start in its blob. */
bool object_find_start(struct objects *objects, struct object *object, uint64_t vaddr,
		       uint64_t *start);

#endif
