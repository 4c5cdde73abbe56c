// Package compat checks each build against every release. It has only tests.
//
// A folder of testdata holds one release: config files, an audit log, a journal and a batch's answers that must keep
// working, and lists of facts about its commands, tools and routes.
//
// A fact is a line, "subject: statement". Every fact must stay true and new ones may be added, except that a statement
// which starts with "requires" is a demand on the user. That may be dropped, but not added to a subject that was
// released.
//
// Never change a recorded release. To add one, check it out, start the engines, and run:
//
//	cp -r internal/compat/testdata/{b7caa0c,v1.1.0}    # then add the new keys to the two configs
//	go test ./internal/compat -record v1.1.0
package compat
