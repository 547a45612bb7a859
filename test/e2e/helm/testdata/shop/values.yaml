version: 1
# What the migration's container does: succeed or fail.
migration: succeed
