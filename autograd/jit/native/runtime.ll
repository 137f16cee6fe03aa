; What runs the kernels. runtime.py lays out the tables that it reads, all of 64-bit words.

define internal i64 @word(ptr %table, i64 %i) {
  %place = getelementptr i64, ptr %table, i64 %i
  %word = load i64, ptr %place
  ret i64 %word
}

define internal ptr @address(ptr %table, i64 %i) {
  %place = getelementptr i64, ptr %table, i64 %i
  %address = load ptr, ptr %place
  ret ptr %address
}

; Where an array starts for one chunk. Its entry is an address, then its steps for a row, a chunk and a thread.
define ptr @locate(ptr %entry, i64 %start, i64 %chunk, i64 %thread) {
  %base = load ptr, ptr %entry
  %steps = getelementptr i64, ptr %entry, i64 1
  %each = load <3 x i64>, ptr %steps, align 8
  %one = insertelement <3 x i64> poison, i64 %start, i32 0
  %two = insertelement <3 x i64> %one, i64 %chunk, i32 1
  %all = insertelement <3 x i64> %two, i64 %thread, i32 2
  %moves = mul <3 x i64> %each, %all
  %move = call i64 @llvm.vector.reduce.add(<3 x i64> %moves)
  %located = getelementptr i8, ptr %base, i64 %move
  ret ptr %located
}

; The kernel that calls one of NumPy's inner loops. After three entries, its table has the loop's three addresses,
; whether a chunk's rows are one call or a call each, four sizes, and the strides.
define i1 @numpy_loop(ptr %table, i64 %start, i64 %count, i64 %chunk, i64 %thread) {
entry:
  %arrays = alloca [3 x ptr]
  %sizes = alloca [4 x i64]
  %loop = call ptr @address(ptr %table, i64 12)
  %context = call ptr @address(ptr %table, i64 13)
  %extra = call ptr @address(ptr %table, i64 14)
  %flag = call i64 @word(ptr %table, i64 15)
  %is_one_call = icmp ne i64 %flag, 0
  %given = getelementptr i64, ptr %table, i64 16
  %strides = getelementptr i64, ptr %table, i64 20
  %rows = select i1 %is_one_call, i64 %count, i64 1
  %end = add i64 %start, %count
  br label %call
call:
  %row = phi i64 [%start, %entry], [%next, %arrays.done]
  br label %arrays.next
arrays.next:
  %i = phi i64 [0, %call], [%i.next, %arrays.next]
  %its.entry = getelementptr [4 x i64], ptr %table, i64 %i
  %array = call ptr @locate(ptr %its.entry, i64 %start, i64 %chunk, i64 %thread)
  %stride.place = getelementptr i64, ptr %strides, i64 %i
  %stride = call i64 @word(ptr %stride.place, i64 9)
  %behind = sub i64 %row, %start
  %move = mul i64 %behind, %stride
  %moved = getelementptr i8, ptr %array, i64 %move
  %slot = getelementptr ptr, ptr %arrays, i64 %i
  store ptr %moved, ptr %slot
  %i.next = add i64 %i, 1
  %more = icmp slt i64 %i.next, 3
  br i1 %more, label %arrays.next, label %arrays.done
arrays.done:
  %all.sizes = load <4 x i64>, ptr %given, align 8
  store <4 x i64> %all.sizes, ptr %sizes, align 8
  %first = load i64, ptr %given
  %length = mul i64 %first, %rows
  store i64 %length, ptr %sizes
  call i32 %loop(ptr %context, ptr %arrays, ptr %sizes, ptr %strides, ptr %extra)
  %next = add i64 %row, %rows
  %again = icmp slt i64 %next, %end
  br i1 %again, label %call, label %done
done:
  ret i1 0
}

; Run a group's kernels on one chunk, and say whether a guard failed.
; A group is its chunks, its rows, its rows per chunk, then each kernel's code, its table and how many of its
; own rows make one of the group's, and then 0.
define internal i1 @run_chunk(ptr %group, i64 %chunk, i64 %thread) {
entry:
  %rows = call i64 @word(ptr %group, i64 1)
  %per_chunk = call i64 @word(ptr %group, i64 2)
  %start = mul i64 %chunk, %per_chunk
  %left = sub i64 %rows, %start
  %count = call i64 @llvm.smin(i64 %left, i64 %per_chunk)
  br label %next
next:
  %kernel = phi ptr [%group, %entry], [%following, %run]
  %following = getelementptr i64, ptr %kernel, i64 3
  %code = load ptr, ptr %following
  %is_last = icmp eq ptr %code, null
  br i1 %is_last, label %done, label %run
run:
  %table = call ptr @address(ptr %following, i64 1)
  %own = call i64 @word(ptr %following, i64 2)
  %first = mul i64 %own, %start
  %length = mul i64 %own, %count
  %has_failed = call i1 %code(ptr %table, i64 %first, i64 %length, i64 %chunk, i64 %thread)
  br i1 %has_failed, label %done, label %next
done:
  %status = phi i1 [0, %next], [1, %run]
  ret i1 %status
}

; The threads share these. Only the thread that holds Python's lock hands out work, and it works too.
; So nothing ever waits for a helper to wake, and after a fork all is well without any.
@group = internal global ptr null, align 64
@waiting = internal global i64 0, align 64
@finished = internal global i64 0, align 64

define internal void @take_chunks(i64 %thread) {
entry:
  br label %next
next:
  %left = atomicrmw sub ptr @waiting, i64 1 acq_rel
  %is_ours = icmp sgt i64 %left, 0
  br i1 %is_ours, label %run, label %done
run:
  %group = load ptr, ptr @group
  %chunks = load i64, ptr %group
  %chunk = sub i64 %chunks, %left
  call i1 @run_chunk(ptr %group, i64 %chunk, i64 %thread)
  atomicrmw add ptr @finished, i64 1 acq_rel
  br label %next
done:
  ret void
}

; A helper watches for work for a moment, and then sleeps. Its record is its number, its lock, and whether it sleeps.
define void @helper(ptr %record) {
entry:
  %thread = load i64, ptr %record
  %lock = call ptr @address(ptr %record, i64 1)
  %sleeps = getelementptr i64, ptr %record, i64 2
  br label %watch
watch:
  %looks = phi i64 [0, %entry], [0, %work], [%more, %wait], [0, %sleep]
  %left = load atomic i64, ptr @waiting monotonic, align 8
  %has_work = icmp sgt i64 %left, 0
  br i1 %has_work, label %work, label %wait
work:
  call void @take_chunks(i64 %thread)
  br label %watch
wait:
  %more = add i64 %looks, 1
  %is_patient = icmp slt i64 %more, PATIENCE
  br i1 %is_patient, label %watch, label %sleep
sleep:
  store atomic i64 1, ptr %sleeps seq_cst, align 8
  call i32 @PyThread_acquire_lock(ptr %lock, i32 1)
  br label %watch
}

define internal void @share_out(ptr %group, i64 %chunks) {
entry:
  store ptr %group, ptr @group
  store atomic i64 0, ptr @finished monotonic, align 8
  store atomic i64 %chunks, ptr @waiting release, align 8
  br label %next
next:
  %record = phi ptr [inttoptr (i64 HELPERS to ptr), %entry], [%following, %check], [%following, %wake]
  %following = getelementptr i64, ptr %record, i64 3
  %lock = call ptr @address(ptr %record, i64 1)
  %is_last = icmp eq ptr %lock, null
  br i1 %is_last, label %work, label %check
check:
  %sleeps = getelementptr i64, ptr %record, i64 2
  %slept = atomicrmw xchg ptr %sleeps, i64 0 seq_cst
  %must_wake = icmp ne i64 %slept, 0
  br i1 %must_wake, label %wake, label %next
wake:
  call void @PyThread_release_lock(ptr %lock)
  br label %next
work:
  call void @take_chunks(i64 0)
  br label %wait
wait:
  %finished = load atomic i64, ptr @finished acquire, align 8
  %is_over = icmp eq i64 %finished, %chunks
  br i1 %is_over, label %done, label %wait
done:
  ret void
}

; What Python calls, with arrays. `self` is an array too: for each entry that points into an argument, the entry's
; address, the argument's number and an offset, and then 0; then the address of each group, and then 0.
define ptr @enter(ptr %self, ptr %args, i64 %count) {
entry:
  %data = getelementptr i8, ptr %self, i64 DATA
  %plan = load ptr, ptr %data
  br label %next
next:
  %patch = phi ptr [%plan, %entry], [%following, %point]
  %place = load ptr, ptr %patch
  %is_last = icmp eq ptr %place, null
  br i1 %is_last, label %groups, label %point
point:
  %number = call i64 @word(ptr %patch, i64 1)
  %offset = call i64 @word(ptr %patch, i64 2)
  %array = call ptr @address(ptr %args, i64 %number)
  %its.data = getelementptr i8, ptr %array, i64 DATA
  %start = load ptr, ptr %its.data
  %pointer = getelementptr i8, ptr %start, i64 %offset
  store ptr %pointer, ptr %place
  %following = getelementptr i64, ptr %patch, i64 3
  br label %next
groups:
  %before = phi ptr [%patch, %next], [%at, %alone], [%at, %together]
  %at = getelementptr i64, ptr %before, i64 1
  %group = load ptr, ptr %at
  %is_over = icmp eq ptr %group, null
  br i1 %is_over, label %done, label %run
run:
  %chunks = load i64, ptr %group
  %is_one = icmp eq i64 %chunks, 1
  br i1 %is_one, label %alone, label %together
alone:
  %has_failed = call i1 @run_chunk(ptr %group, i64 0, i64 0)
  br i1 %has_failed, label %failed, label %groups
together:
  call void @share_out(ptr %group, i64 %chunks)
  br label %groups
failed:
  call void @PyErr_SetNone(ptr inttoptr (i64 MISMATCH to ptr))
  ret ptr null
done:
  %result = call ptr @PyBool_FromLong(i64 1)
  ret ptr %result
}

declare i32 @PyThread_acquire_lock(ptr, i32)
declare void @PyThread_release_lock(ptr)
declare void @PyErr_SetNone(ptr)
declare ptr @PyBool_FromLong(i64)
