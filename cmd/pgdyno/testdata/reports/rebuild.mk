# Written by pgdyno.
#
#   make DB=postgres://owner@host/database    builds the indexes, or those that are left
#   make check DB=...                         then looks for anything that a new collation has left wrong
#   make unplanned DB=...                     rebuilds the collated indexes that the plan lacks
#   make refresh DB=...                       checks, and records the new versions of the collations
#
# Each index has its script in indexes/. A task is one psql session, and the next free job takes the next task.

# The settings in the scripts are for this many. More could pass the memory limit.
JOBS = 2

# DB reaches run.sh as it was typed, whatever characters it has.
ifdef DB
export PGDYNO_PLAN_DB := $(value DB)
endif
unexport DB
MAKEOVERRIDES =

all:
	@sh run.sh begin $$PPID
	@PGDYNO_PLAN_MAKE=$$PPID $(MAKE) --no-print-directory -j$(JOBS) tasks
	@PGDYNO_PLAN_MAKE=$$PPID sh run.sh retry
	@sh run.sh end

check unplanned refresh:
	@sh run.sh $@ unplanned-5eafb1804f0f $$PPID

TASKS = task-1 task-2
.PHONY: all check unplanned refresh tasks $(TASKS)

tasks: $(TASKS)
	@:

task-1:
	@sh run.sh build \
	    public_customers_name-1a62eb1a929b

task-2:
	@sh run.sh build \
	    public_orders_pkey-4f65870f0e9f \
	    public_orders_note-cb71d7feb1aa
