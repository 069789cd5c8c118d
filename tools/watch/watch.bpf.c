/*
 * The BPF side of `deltac watch`. It sees each executable mapping as it is made, and
 * all that exist when user space asks for a scan. For a file that the pins have, it
 * only notes the time, so running known programs never wakes the watcher. It also sees
 * shared writable mappings, through which a file can change and keep its times.
 */
#include <linux/bpf.h>

#define DELTAC_NO_PINNING
#include <deltac/internal/mapping.bpf.h>

#include "watch/records.h"

#define MAX_PATH_STEPS 512
#define MAX_USER_LEVELS 33
#define INTERNAL_MOUNT ((void *)-22) /* MNT_NS_INTERNAL */

char licence[] SEC("license") = "Dual MIT/GPL";

/* User space puts the pinned map in its place. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH_OF_MAPS);
	__uint(key_size, 8);
	__uint(value_size, 4);
	__uint(max_entries, 1);
} deltac_tables SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 32768);
	__type(key, __u64);
	__type(value, struct seen_inode);
} seen SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1 << 19);
} mmap_events SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct hook_globals);
} globals SEC(".maps");

struct scratch {
	struct deltac_mapping_search search;
	struct mmap_event event;
};

/* The kernel does not run a hook twice at once on one CPU, and there is one scan at a time. */
enum caller {
	FROM_HOOK,
	FROM_SCAN
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 2);
	__uint(key_size, 4);
	__uint(value_size, sizeof(struct scratch));
} scratches SEC(".maps");

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct ma_state___watch {
	void *tree;
};

struct dentry___watch {
	struct dentry___watch *d_parent;
	struct {
		const unsigned char *name;
	} d_name;
};

struct vfsmount___watch {
	struct dentry___watch *mnt_root;
};

struct mount___watch {
	struct mount___watch *mnt_parent;
	struct dentry___watch *mnt_mountpoint;
	struct vfsmount___watch mnt;
	void *mnt_ns;
};

struct path___watch {
	struct vfsmount___watch *mnt;
	struct dentry___watch *dentry;
};

struct file___watch {
	struct path___watch f_path;
};

struct backing_file___watch {
	struct path___watch user_path;
};

struct fs_struct___watch {
	struct path___watch root;
};

struct user_namespace___watch {
	struct user_namespace___watch *parent;
	struct {
		__u32 val;
	} owner;
};

struct cred___watch {
	struct {
		__u32 val;
	} uid;
	struct user_namespace___watch *user_ns;
};

struct task_struct___watch {
	struct task_struct___watch *real_parent;
	struct cred___watch *real_cred;
	struct fs_struct___watch *fs;
};
#pragma clang attribute pop

struct path_walk {
	struct mmap_event *event;
	struct mount___watch *mount, *root_mount;
	struct dentry___watch *dentry, *root;
};

static __always_inline struct mount___watch *mount_of(struct vfsmount___watch *inner)
{
	return (void *)((char *)inner - DELTAC_FIELD_AT(((struct mount___watch *)0)->mnt));
}

/* The body of bpf_loop, which goes up one folder or mount point; 1 ends the loop. */
static long climb(__u32 step, struct path_walk *walk)
{
	struct dentry___watch *dentry = walk->dentry;
	struct mount___watch *mount = walk->mount;
	struct mmap_event *event = walk->event;
	__u64 size = event->size;
	long length;

	if (dentry == walk->root && mount == walk->root_mount)
		event->inside = size;
	if (dentry == BPF_CORE_READ(mount, mnt.mnt_root)) {
		walk->dentry = BPF_CORE_READ(mount, mnt_mountpoint);
		walk->mount = BPF_CORE_READ(mount, mnt_parent);
		return walk->mount == mount;
	}
	if (!deltac_is_at_most(&size, MMAP_EVENT_PATH_BYTES))
		return 1;
	length = bpf_probe_read_kernel_str(event->names + size, 256,
					   BPF_CORE_READ(dentry, d_name.name));
	if (length <= 0)
		return 1;
	event->size = size + length;
	walk->dentry = BPF_CORE_READ(dentry, d_parent);
	return walk->dentry == dentry;
}

static __always_inline void read_path(struct mmap_event *event, struct task_struct___watch *task,
				      struct file___watch *file)
{
	struct path_walk walk = {
		event,
		mount_of(BPF_CORE_READ(file, f_path.mnt)),
		mount_of(BPF_CORE_READ(task, fs, root.mnt)),
		BPF_CORE_READ(file, f_path.dentry),
		BPF_CORE_READ(task, fs, root.dentry),
	};
	struct backing_file___watch *backing = (void *)file;
	struct dentry___watch *dentry = walk.dentry;
	struct mount___watch *mount = walk.mount;

	/*
	 * From Linux 6.7, a VMA on overlayfs has the path in its layer, on a mount of the
	 * kernel's own. A memfd has such a mount too, but no folder.
	 */
	if (bpf_core_field_exists(backing->user_path) &&
	    BPF_CORE_READ(mount, mnt_ns) == INTERNAL_MOUNT &&
	    BPF_CORE_READ(dentry, d_parent) != dentry) {
		walk.mount = mount_of(BPF_CORE_READ(backing, user_path.mnt));
		walk.dentry = BPF_CORE_READ(backing, user_path.dentry);
	}
	event->size = event->inside = 0;
	bpf_loop(MAX_PATH_STEPS, climb, &walk, 0);
}

/* One who has made a user namespace answers for all the IDs in it. */
__attribute__((noinline)) int user_of(__u64 task)
{
	struct cred___watch *cred = BPF_CORE_READ((struct task_struct___watch *)task, real_cred);
	struct user_namespace___watch *space = BPF_CORE_READ(cred, user_ns);
	__u32 user = BPF_CORE_READ(cred, uid.val);

	for (int i = 0; i < MAX_USER_LEVELS && BPF_CORE_READ(space, parent); i++) {
		user = BPF_CORE_READ(space, owner.val) ?: user;
		space = BPF_CORE_READ(space, parent);
	}
	return (int)user;
}

__attribute__((noinline)) int pid_of(__u64 task, __u32 pid_namespace)
{
	return deltac_pid_in((void *)task, pid_namespace);
}

/* Would deltac_trace find rules for the inode, and the best that it will get? */
static __always_inline int is_served(struct deltac_mapping_search *search)
{
	const struct deltac_inode *entry = &search->entry;
	const struct deltac_native_header *header;
	__u64 file;

	if (!search->has_entry || entry->flags & DELTAC_INODE_PROVISIONAL)
		return 0;
	if (!(entry->flags & DELTAC_INODE_HAS_TABLE))
		return 1;
	file = entry->file;
	header = deltac_native_head(bpf_map_lookup_elem(&deltac_tables, &file), file);
	return header && deltac_native_has_digests(header, entry->digest, entry->code_digest);
}

static __always_inline struct seen_inode *note_use(const struct deltac_inode_key *key, __u64 now)
{
	__u64 hash = deltac_inode_key_hash(key);
	struct seen_inode *found = bpf_map_lookup_elem(&seen, &hash);

	if (!found) {
		bpf_map_update_elem(&seen, &hash, &(struct seen_inode){ 0 }, BPF_NOEXIST);
		found = bpf_map_lookup_elem(&seen, &hash);
	}
	if (found)
		found->used_ns = now;
	return found;
}

/* Reads the inode of a VMA of one of the watcher's processes. NULL for any other VMA. */
static __always_inline struct scratch *look_at(struct task_struct___watch *task,
					       struct vm_area_struct___deltac *area, __u32 caller)
{
	const __u32 zero = 0;
	const struct hook_globals *shared = bpf_map_lookup_elem(&globals, &zero);
	struct scratch *scratch = bpf_map_lookup_elem(&scratches, &caller);
	struct deltac_vma *vma;

	if (!shared || !scratch ||
	    !(scratch->event.pid = pid_of((__u64)task, shared->pid_namespace)))
		return NULL;
	vma = &scratch->search.vma;
	vma->file = (__u64)BPF_CORE_READ(area, vm_file);
	return vma->file && deltac_read_inode(vma) ? scratch : NULL;
}

/* Gives the entry a state that no file has, so that it misses as after any other write. */
static long expire_entry(void *map, const struct deltac_inode_key *key, struct deltac_inode *entry,
			 const struct deltac_inode_key *written)
{
	if (!inode_is_same(key, written))
		return 0;
	entry->state.size = EXPIRED_SIZE;
	entry->state.ctime_sec = (__s64)bpf_ktime_get_ns();
	entry->check = deltac_inode_check(key, entry);
	return 0;
}

static __always_inline int expire(struct task_struct___watch *task,
				  struct vm_area_struct___deltac *area)
{
	struct scratch *scratch = look_at(task, area, FROM_HOOK);
	const struct seen_inode *inode;
	struct deltac_inode_key key;
	struct deltac_inode *entry;
	__u64 hash;

	if (!scratch)
		return 0;
	deltac_find_entry(&scratch->search);
	key = scratch->search.vma.key;
	hash = deltac_inode_key_hash(&key);
	inode = bpf_map_lookup_elem(&seen, &hash);
	/* The keys of its embedded images are not known. */
	if (inode && inode->page_offset)
		bpf_for_each_map_elem(&deltac_inodes, expire_entry, &key, 0);
	else if ((entry = bpf_map_lookup_elem(&deltac_inodes, &key)))
		expire_entry(NULL, &key, entry, &key);
	return 0;
}

/* Lets `expire` know that the inode may have entries with a page offset. */
static __always_inline void note_embedded(struct deltac_inode_key key, __u64 now)
{
	const __u32 page_offset = key.page_offset;
	struct seen_inode *outer;

	key.page_offset = 0;
	outer = note_use(&key, now);
	if (outer && !outer->page_offset)
		outer->page_offset = page_offset;
}

/*
 * For a VMA without an entry, the inode itself is reported first, and a job then sees whether it
 * holds an embedded image. That is skipped if the inode is entered, or is no ELF file, or has
 * just been reported for another VMA.
 */
static __always_inline void choose_key(struct deltac_mapping_search *search, __u64 now)
{
	struct deltac_vma *vma = &search->vma;
	const __u32 page_offset = vma->key.page_offset;
	const struct seen_inode *inode;
	__u64 hash;

	vma->key.page_offset = 0;
	hash = deltac_inode_key_hash(&vma->key);
	inode = bpf_map_lookup_elem(&seen, &hash);
	if (deltac_find_entry(search) ||
	    (inode && inode->state_hash == deltac_inode_state_hash(&vma->state) &&
	     !inode->refusals && now < inode->quiet_until_ns &&
	     (inode->quiet_until_ns == ~0ULL || inode->page_offset != page_offset)))
		vma->key.page_offset = page_offset;
}

static __always_inline int see(struct task_struct___watch *task,
			       struct vm_area_struct___deltac *area, __u32 caller)
{
	const __u32 zero = 0;
	struct hook_globals *shared = bpf_map_lookup_elem(&globals, &zero);
	struct scratch *scratch = look_at(task, area, caller);
	struct mmap_event *event;
	struct seen_inode *inode;
	struct deltac_vma *vma;
	__u64 now, size, state;
	int has_rules;

	if (!shared || !scratch)
		return 0;
	vma = &scratch->search.vma;
	vma->start = BPF_CORE_READ(area, vm_start);
	vma->end = BPF_CORE_READ(area, vm_end);
	vma->flags = BPF_CORE_READ(area, vm_flags);
	vma->page_offset = BPF_CORE_READ(area, vm_pgoff);
	scratch->search.has_entry = deltac_find_mapped_entry(&scratch->search);
	scratch->event.page_offset = vma->key.page_offset;
	has_rules = is_served(&scratch->search);
	now = bpf_ktime_get_ns();
	if (!scratch->search.has_entry && vma->key.page_offset)
		choose_key(&scratch->search, now);
	if (vma->key.page_offset)
		note_embedded(vma->key, now);
	inode = note_use(&vma->key, now);
	state = deltac_inode_state_hash(&vma->state);
	if (has_rules || !inode)
		return 0;
	/* A file that finds no room causes a scan, which must not bring it or its like back. */
	if (inode->state_hash != state)
		inode->refusals = 0;
	else if (now < inode->quiet_until_ns || (inode->refusals && caller == FROM_SCAN))
		return 0;

	event = &scratch->event;
	event->id = (struct inode_id){ vma->key, vma->state };
	event->address = vma->start;
	event->parent = pid_of((__u64)BPF_CORE_READ(task, real_parent), shared->pid_namespace);
	event->user = user_of((__u64)task);
	read_path(event, task, (void *)vma->file);
	size = __builtin_offsetof(struct mmap_event, names) + event->size;
	/* Before the report, since user space may answer it by setting these. */
	inode->state_hash = state;
	inode->page_offset = event->page_offset ?: inode->page_offset;
	inode->quiet_until_ns = now + MMAP_EVENT_INTERVAL_NS;
	if (!deltac_is_at_most(&size, sizeof(*event)) ||
	    bpf_ringbuf_output(&mmap_events, event, size, 0)) {
		inode->quiet_until_ns = 0;
		__sync_fetch_and_add(&shared->lost, 1);
	}
	return 0;
}

static __always_inline __u64 flags_of(struct vm_area_struct___deltac *area)
{
	return area ? BPF_CORE_READ(area, vm_flags) : 0;
}

/*
 * exec and mmap store each finished VMA in the process's maple tree. This tracepoint needs
 * neither kprobes nor fentry, and unlike those of system calls it slows nothing else.
 * It does not see mprotect make a mapping executable; a consumer's miss tells of that.
 */
SEC("raw_tp/ma_write")
int on_mmap(void *const *arguments)
{
	struct task_struct___deltac *task = deltac_current_task();
	struct ma_state___watch *state = arguments[1];
	__u64 flags = flags_of(arguments[3]);
	struct mm_struct___deltac *mm;

	if (!(flags & (DELTAC_VM_EXEC | DELTAC_VM_SHARED)))
		return 0;
	/* The kernel has other maple trees, and fork fills that of the child. */
	mm = BPF_CORE_READ(task, mm);
	if (BPF_CORE_READ(state, tree) != &mm->mm_mt)
		return 0;
	/* The kernel sets this flag only if the file is open for writing. */
	return flags & DELTAC_VM_SHARED ? expire((void *)task, arguments[3])
					: see((void *)task, arguments[3], FROM_HOOK);
}

/* The context is a struct bpf_iter__task_vma: its meta, the task, and the VMA or NULL. */
SEC("iter/task_vma")
int count_vma(void *const *context)
{
	void *fields[3];

	/* Read this way they are plain numbers, as the hook's are, and not typed pointers. */
	bpf_probe_read_kernel(fields, sizeof(fields), context);
	return flags_of(fields[2]) & DELTAC_VM_EXEC ? see(fields[1], fields[2], FROM_SCAN) : 0;
}

/* For BPF_PROG_TEST_RUN. In a time namespace, user space's monotonic clock differs from this. */
SEC("raw_tp")
int read_clock(void *context)
{
	const __u32 zero = 0;
	struct hook_globals *shared = bpf_map_lookup_elem(&globals, &zero);

	if (shared)
		shared->now_ns = bpf_ktime_get_ns();
	return 0;
}
