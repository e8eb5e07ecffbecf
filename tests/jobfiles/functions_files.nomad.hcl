# Functions: files.
job "functions-files" {
  meta {
    c001 = jsonencode(basename("a/b/"))
    c002 = jsonencode(basename(""))
    c003 = jsonencode(dirname("a"))
    c004 = jsonencode(dirname("/a/b/"))
    c005 = jsonencode(basename("/"))
    c006 = jsonencode(dirname("/"))
    c007 = jsonencode(dirname("a//b/../c"))
    c008 = jsonencode(dirname(""))
    c009 = jsonencode(fileexists("nope"))
    c010 = jsonencode(fileset(".","nope/*"))
    c011 = jsonencode(file("data/greeting.txt"))
    c012 = jsonencode(filebase64("data/greeting.txt"))
    c013 = jsonencode(fileexists("data/greeting.txt"))
    c014 = jsonencode(fileset("data", "**/*.{yml,yaml}"))
    c015 = jsonencode(fileset(".", "data/*"))
    c016 = jsonencode(fileset("data/conf.d", "../g??eting.[st]xt"))
    c017 = jsonencode(abspath("/a/./b/../c"))
    c018 = jsonencode(pathexpand("/a/~"))
  }
}
