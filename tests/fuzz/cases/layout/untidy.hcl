# A comment
job   "web"{
type="batch" # one
      priority =  -60 // two
  list=[for x in [1,2]:x*-1 if !x]
	call = merge( { a=1 },{},var.b [0].c... )
  text = "a ${ var.b }$${c} %{ if x ~} y %{ endif }${ {a=1} }" /* three */
  data = <<-EOT
    ${ upper( "a" ) } stays
  EOT
 nested = [{
 a = 1.5e-3
 }]
}
