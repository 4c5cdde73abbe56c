// Package compat checks each build against every release. It has only tests.
//
// A folder of testdata holds one release: config files, an audit log, a journal and a batch's answers that must keep
// working, and lists of facts about its commands, tools and routes.
//
// A fact is a line, "subject: statement". Every fact must stay true and new ones may be added, except that a statement
// which starts with "requires" is a demand on the user. That may be dropped, but not added to a subject that was
// released.
package compat
