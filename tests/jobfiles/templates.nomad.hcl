# Quoted strings: escapes, interpolation and directives.
job "templates" {
  meta {
    c001 = jsonencode("%{ for x in [1,2] }${x}${y}%{ endfor }")
    c002 = jsonencode("$${a} $$${a} $$ %%{a} %% $a")
    c003 = jsonencode("${null}")
    c004 = jsonencode("\u00e9\U0001F600\t\\")
    c005 = jsonencode("<>&\u2028\u0001\u007f")
    c006 = jsonencode("a \n ${~ 1 ~} \n b")
    c007 = jsonencode("a$")
    c008 = jsonencode("$$")
    c009 = jsonencode("$$$$")
    c010 = jsonencode("%")
    c011 = jsonencode("100%}")
    c012 = jsonencode("$$\n{")
    c013 = jsonencode("%{ if true }${1}%{ else }b%{ endif }")
    c014 = jsonencode("%{ if false }a%{ endif }")
    c015 = jsonencode("%{for x in []}a%{endfor}")
    c016 = jsonencode("${1}${2}")
    c017 = jsonencode("${""}${1}")
    c018 = jsonencode(" ${~1}")
    c019 = jsonencode("${1~} ")
  }
}
