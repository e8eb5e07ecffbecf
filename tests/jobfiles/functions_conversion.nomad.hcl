# Functions: conversion.
job "functions-conversion" {
  meta {
    c001 = jsonencode(try(foo,1))
    c002 = jsonencode(try(var.x,1))
    c003 = jsonencode(can(foo.bar))
    c004 = jsonencode(convert([1,1],set(string)))
    c005 = jsonencode(convert("1",number))
    c006 = jsonencode(convert({a=1,b=2},object({a=string})))
    c007 = jsonencode(convert([1,"a"],list(any)))
    c008 = jsonencode(convert("1",bool))
    c009 = jsonencode(try(null,1))
    c010 = jsonencode(convert(null,string))
    c011 = jsonencode(convert([],list(string)))
    c012 = jsonencode(convert({a=1},map(string)))
    c013 = jsonencode(convert(["1"],tuple([number])))
    c014 = jsonencode(convert(1.0,string))
    c015 = jsonencode(convert("1e2",number))
  }
}
